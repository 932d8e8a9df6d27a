"""The in-process connectors, checked against a brute-force search."""

import asyncio
import gzip
import json
import random
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugalink.connectors import Query, Unavailable, open_connector
from frugalink.connectors.corpus import Corpus
from frugalink.connectors.mock import Mock
from frugalink.connectors.text import extract_snippet
from frugalink.errors import InputError

WORDS = ["ant", "bee", "cat", "dog", "elk", "fox"]
phrases = st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(" ".join)
groups = st.lists(phrases, max_size=2).map(tuple)
hypothesis_settings = settings(derandomize=True, deadline=None, max_examples=60)


def open_local_corpus(directory, texts):
    (directory / "pages.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return open_connector(f"local:{directory / 'pages.jsonl'}", index_dir=directory / "indexes")


@pytest.fixture(scope="module")
def random_corpus(tmp_path_factory):
    rng = random.Random(0)
    texts = [" ".join(rng.choices(WORDS, k=6)) for _ in range(200)]
    return texts, open_local_corpus(tmp_path_factory.mktemp("random_corpus"), texts)


@hypothesis_settings
@given(st.builds(Query, groups, groups, groups).filter(lambda query: query.all_of or query.any_of))
def test_hit_counts_match_brute_force(random_corpus, query):
    texts, connector = random_corpus

    def matches_query(text):
        def contains_phrase(phrase):
            return f" {phrase} " in f" {text} "

        group_matches = (any(map(contains_phrase, group)) for group in (query.any_of, query.context) if group)
        return all(map(contains_phrase, query.all_of)) and all(group_matches)

    result, expected_count = asyncio.run(connector.search(query)), sum(map(matches_query, texts))
    assert (result.total, len(result.hits), result.is_truncated) == (
        expected_count,
        min(expected_count, 10),
        expected_count > 10,
    )
    assert all(matches_query(hit.snippet) for hit in result.hits)


@hypothesis_settings
@given(st.text())
def test_arbitrary_name_is_searchable_or_unsupported(random_corpus, name):
    query = Query((name,))
    assert Query.from_key(query.key) == query
    if random_corpus[1].fits(query):
        assert asyncio.run(random_corpus[1].search(query)).total >= 0


@pytest.mark.parametrize("name", ["cafe noir", "CAFÉ NOIR", "東京大学", "हिन्दी", "x" * 60])
async def test_search_matches_accents_scripts_and_long_words(tmp_path, name):
    connector = open_local_corpus(
        tmp_path, [f"Un café noir. 私は東京大学にいます. हिन्दी भाषा {'x' * 60}", "Something else"]
    )
    assert (await connector.search(Query((name,)))).total == 1


async def test_snippet_is_bounded_and_contains_name(tmp_path):
    connector = open_local_corpus(tmp_path, ["filler " * 200 + "the razorbill dives " + "filler " * 200])
    [hit] = (await connector.search(Query(("razorbill",), context=("filler",)))).hits
    assert "razorbill" in hit.snippet
    assert len(hit.snippet) <= 200


async def test_index_is_built_once_and_keyed_by_content(tmp_path):
    first = open_local_corpus(tmp_path, ["ant"])
    first.prepare()
    [index] = (tmp_path / "indexes").iterdir()
    build_time_ns = (index / "meta.json").stat().st_mtime_ns
    shutil.copy(tmp_path / "pages.jsonl", tmp_path / "moved.jsonl")
    second = open_connector(f"local:{tmp_path / 'moved.jsonl'}", index_dir=tmp_path / "indexes")
    assert await second.search(Query(("ant",))) == await first.search(Query(("ant",)))
    assert (second.name, (index / "meta.json").stat().st_mtime_ns) == (first.name, build_time_ns)
    assert open_local_corpus(tmp_path, ["bee"]).name != first.name


async def test_corpus_directory_reads_text_markdown_html_and_gzip(tmp_path):
    docs = tmp_path / "docs"
    (docs / "inner").mkdir(parents=True)
    (docs / "a.txt").write_bytes(b"sea auk \xff")
    (docs / "inner/b.md").write_text("# Sea auk")
    (docs / "c.html").write_text("<script>hidden</script><p>sea</p><p>auk</p>")
    (docs / "d.jsonl.gz").write_bytes(gzip.compress(b'{"id": 7, "title": "Sea auk", "text": null}\n\n'))
    (docs / ".hidden.txt").write_text("sea auk")
    connector = open_connector(f"local:{docs}", index_dir=tmp_path / "indexes")
    result = await connector.search(Query(("sea auk",)))
    assert {hit.url for hit in result.hits} == {"a.txt", "inner/b.md", "c.html", "d.jsonl.gz#7"}
    assert (await connector.search(Query(("hidden",)))).total == 0


def test_invalid_line_is_reported_and_leaves_no_index(tmp_path):
    (tmp_path / "bad.jsonl").write_text('{"text": "fine"}\n{"body": "no text"}\n')
    with pytest.raises(InputError, match=r"bad\.jsonl, line 2"):
        open_connector(f"local:{tmp_path / 'bad.jsonl'}", index_dir=tmp_path / "indexes").prepare()
    assert not list((tmp_path / "indexes").iterdir())


def test_extract_snippet_covers_names_at_word_boundaries():
    text = "MI is common. " + "padding " * 60 + "A heart-attack (MI) hurts. " + "padding " * 60
    snippet = extract_snippet(text, Query(("heart attack", "mi")))
    assert "heart-attack (MI)" in snippet
    assert len(snippet) <= 200
    assert set(snippet.split()) <= set(text.split())


async def test_mock_pages_contain_alias_pairs_deterministically():
    aliases = [(f"A{index}", f"long name {index}") for index in range(30)]
    mock = Mock(aliases, noise=0)
    assert all([(await mock.search(Query(pair))).total for pair in aliases])
    assert (await mock.search(Query(("A1", "long name 2")))).total == 0
    noisy, reordered = Mock(aliases, noise=0.5), Mock(aliases[::-1], noise=0.5)
    results = [await noisy.search(Query(pair)) for pair in aliases]
    assert results == [await reordered.search(Query(pair)) for pair in aliases]
    assert 5 < sum(not result.hits for result in results) < 25
    assert reordered.name == noisy.name != mock.name
    with pytest.raises(Unavailable):
        await Mock(aliases, failures=1).search(Query(("A1",)))


def test_corpus_decodes_legacy_encodings(tmp_path):
    (tmp_path / "a.html").write_bytes('<meta charset="shift_jis"><p>トヨタ自動車'.encode("shift_jis"))
    (tmp_path / "b.txt").write_bytes("Peña O’Brien Søren".encode("cp1252"))
    (tmp_path / "c.txt").touch()
    assert [document.text for document in Corpus(tmp_path)] == ["トヨタ自動車", "Peña O’Brien Søren", ""]
