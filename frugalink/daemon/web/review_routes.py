"""Clerical review: browse the results, get explanations, and edit the answers."""

from functools import partial
from typing import Literal

from aiohttp import web
from pydantic import Field

from frugalink.api.answer_log import ReviewLabel
from frugalink.daemon.schemas import AnswerChange, Job, JsonObject, ShortString, StrictModel
from frugalink.daemon.web.routing import JOB_MANAGER, RouteTable, build_response, get_requested_job, get_worker

route = RouteTable()
MAX_PAGE_SIZE = 200


class ReviewQuery(StrictModel):
    strategy: Literal["doubt", "margin", "committee", "random"] = "doubt"
    count: int = Field(10, ge=1, le=50)


class PairIds(StrictModel):
    left_id: str
    right_id: str


class Answer(PairIds):
    label: ReviewLabel


class AnswerUpdate(PairIds):
    label: ReviewLabel | None = Field(description="Null removes the pair's answer.")


class AnswerUpdates(StrictModel):
    answers: list[AnswerUpdate]


class Regrouping(StrictModel):
    action: Literal["split", "join"]
    ids: list[str] = Field(min_length=1)


class SearchQuery(StrictModel):
    q: ShortString = Field("", description="Words of a record's name or id.")
    limit: int = Field(25, ge=1, le=MAX_PAGE_SIZE)
    offset: int = Field(0, ge=0)

    @property
    def page(self) -> slice:
        return slice(self.offset, self.offset + self.limit)


class ResultQuery(SearchQuery):
    view: Literal["matched", "unmatched"] = Field("matched", description="Links or clusters, or the other records.")
    order: Literal["doubt", "input", "size"] = "doubt"


class RecordSearchQuery(SearchQuery):
    side: Literal["left", "right"] = "left"


class RecordQuery(StrictModel):
    id: str
    side: Literal["left", "right"] = "left"
    include: str | None = Field(None, description="The id of a further record to list as a candidate.")


@route("GET", "/jobs/{id}/results", query=ResultQuery)
async def list_results(request: web.Request) -> web.Response:
    """Search the links or clusters, or the unmatched records."""
    query, job = ResultQuery.model_validate(dict(request.query)), get_requested_job(request)
    return web.json_response(await get_worker(request).list_results(job, query.view, query.q, query.order, query.page))


@route("GET", "/jobs/{id}/records", query=RecordSearchQuery)
async def list_records(request: web.Request) -> web.Response:
    """Search the records of one side."""
    query, job = RecordSearchQuery.model_validate(dict(request.query)), get_requested_job(request)
    return web.json_response(await get_worker(request).list_records(job, query.side, query.q, query.page))


@route("GET", "/jobs/{id}/record", query=RecordQuery)
async def get_record(request: web.Request) -> web.Response:
    """Get a record with its cluster, and its best candidates with their explanations."""
    query, job = RecordQuery.model_validate(dict(request.query)), get_requested_job(request)
    return web.json_response(await get_worker(request).describe_record(job, query.side, query.id, query.include))


@route("GET", "/jobs/{id}/review", query=ReviewQuery)
async def get_review_pairs(request: web.Request) -> web.Response:
    """Get the next pairs to review, each with its explanation and snippets."""
    query, job = ReviewQuery.model_validate(dict(request.query)), get_requested_job(request)
    return web.json_response({"pairs": await get_worker(request).get_review_pairs(job, query.strategy, query.count)})


@route("GET", "/jobs/{id}/explanation", query=PairIds)
async def get_explanation(request: web.Request) -> web.Response:
    """Explain why two records are linked or not linked."""
    pair, job = PairIds.model_validate(dict(request.query)), get_requested_job(request)
    return web.json_response(await get_worker(request).explain_pair(job, pair.left_id, pair.right_id))


@route("POST", "/jobs/{id}/answers", body=Answer, response=Answer)
async def add_answer(request: web.Request) -> web.Response:
    """Label a pair. The answer is saved immediately and constrains the results."""
    job, answer = get_requested_job(request), Answer.model_validate_json(await request.read())
    changes = [(answer.left_id, answer.right_id, answer.label)]
    await request.app[JOB_MANAGER].edit_answers(job, partial(get_worker(request).change_answers, job, changes))
    return build_response(answer)


@route("GET", "/jobs/{id}/answers", query=SearchQuery)
async def list_answers(request: web.Request) -> web.Response:
    """Search the current answers, newest first."""
    query, job = SearchQuery.model_validate(dict(request.query)), get_requested_job(request)
    return web.json_response(await get_worker(request).list_answers(job, query.q, query.page))


@route("PATCH", "/jobs/{id}/answers", body=AnswerUpdates, response=AnswerUpdates)
async def change_answers(request: web.Request) -> web.Response:
    """Add, change and remove answers, all or none. Sending the response back reverts the change.

    If the model was trained on an answer that is changed or removed, it is retrained.
    """
    job, updates = get_requested_job(request), AnswerUpdates.model_validate_json(await request.read())
    changes = [(update.left_id, update.right_id, update.label) for update in updates.answers]
    edit = partial(get_worker(request).change_answers, job, changes)
    return web.json_response({"answers": _serialize_answers(await request.app[JOB_MANAGER].edit_answers(job, edit))})


@route("POST", "/jobs/{id}/clusters", body=Regrouping, response=AnswerUpdates)
async def regroup_records(request: web.Request) -> web.Response:
    """Split the records `ids` off their cluster, or join their clusters, by adding answers.

    Sending the response to `PATCH /jobs/{id}/answers` reverts the change.
    """
    job, regrouping = get_requested_job(request), Regrouping.model_validate_json(await request.read())
    edit = partial(get_worker(request).regroup_records, job, regrouping.action, regrouping.ids)
    return web.json_response({"answers": _serialize_answers(await request.app[JOB_MANAGER].edit_answers(job, edit))})


@route("DELETE", "/jobs/{id}/answers/last", response=Answer)
async def undo_answer(request: web.Request) -> web.Response:
    """Remove the last answer."""
    job = get_requested_job(request)
    removed = await request.app[JOB_MANAGER].edit_answers(job, partial(get_worker(request).undo_answer, job))
    return web.json_response(_serialize_answers(removed)[0])


@route("POST", "/jobs/{id}/learn", response=Job)
async def retrain_model(request: web.Request) -> web.Response:
    """Retrain the model with the current answers, so that they also improve the scores of other pairs."""
    await request.app[JOB_MANAGER].retrain_model(job := get_requested_job(request))
    return build_response(job)


def _serialize_answers(answers: list[AnswerChange]) -> list[JsonObject]:
    return [{"left_id": left_id, "right_id": right_id, "label": label} for left_id, right_id, label in answers]
