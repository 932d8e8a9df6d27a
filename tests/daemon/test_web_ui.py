import polars as pl
import xlsxwriter
from playwright.sync_api import expect

from tests.abbreviation_dataset import SHUFFLED_ALIASES, make_datasets
from tests.daemon.conftest import MARKUP
from tests.daemon.synthetic_data import make_people, parse_csv, parse_pairs, write_csv
from tests.servers.daemon import wait_until
from tests.servers.loopback import StubResponse

expect.set_options(timeout=30_000)
PEOPLE = make_people(300)


def open_job(page, shared_daemon, job_id, tab="review"):
    page.goto(shared_daemon.url)
    page.goto(f"{shared_daemon.client.url}/#job={job_id}&tab={tab}")


def get_tile(page, label):
    return page.locator(".tile", has_text=label).locator(".value")


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def test_page_uploads_runs_reviews_and_downloads_linkage_job(page, shared_daemon, client, wiki, tmp_path):
    aliases = SHUFFLED_ALIASES[:120]
    page.goto(shared_daemon.url)
    left = write_csv(tmp_path / f"{MARKUP}.csv", [("id", "code", "note"), *((a, a, MARKUP) for a, _ in aliases)])
    right = write_csv(tmp_path / "long.csv", [("id", "name"), *((b, b) for _, b in aliases)])
    page.get_by_label("Your records").set_input_files(left)
    page.get_by_label("The list to match them to").set_input_files(right)
    assert "token" not in page.url
    page.get_by_role("button", name="Check the fields").click()

    expect(page.get_by_text("No columns are paired yet")).to_be_visible()
    page.get_by_label("Partner of code").select_option("name")
    expect(page.get_by_label("Kind of code")).to_have_value("name")
    page.get_by_role("checkbox", name=f"{wiki.name} search").check()
    page.get_by_label("Budget").fill("14")
    page.keyboard.press("Tab")
    expect(page.locator(".tile", has_text="Expected spend").locator(".value")).to_have_text("14")
    assert page.locator(".queries li").count() and not wiki.received_queries

    page.get_by_role("button", name="Start").click()
    expect(page.locator(".badge")).to_have_text("done")
    expect(page.locator(".tile", has_text="Spent").locator(".value")).to_have_text("14 of 14")
    expect(page.locator("h1")).to_have_text(f"{MARKUP}.csv and long.csv")
    job_id = page.url.rpartition("=")[2]
    page.reload()

    answered_pairs = []
    for number, key in enumerate("ynuuuuuu", 1):
        expect(page.locator(".blame .positive").first).to_be_attached()
        answered_pairs.append(tuple(page.locator(".record .name").all_inner_texts()))
        expect(page.locator(".comparison")).to_contain_text(MARKUP)
        page.keyboard.press(key)
        expect(page.locator(".counter")).to_contain_text(f"{number} answer")
    assert len(set(answered_pairs)) == 8
    page.keyboard.press("z")
    expect(page.locator(".counter")).to_have_text("7 answers saved")
    expect(page.locator(".record .name")).to_have_text(list(answered_pairs[-1]))
    saved_answers = [
        (row["left_id"], row["right_id"], row["label"]) for row in parse_csv(client.download(job_id, "answers.csv"))
    ]
    assert saved_answers[:3] == [
        (*answered_pairs[0], "match"),
        (*answered_pairs[1], "no match"),
        (*answered_pairs[2], "unsure"),
    ]

    with page.expect_download() as download:
        page.get_by_role("button", name="Download links").click()
    links = parse_pairs(download.value.path().read_bytes())
    assert answered_pairs[0] in links and answered_pairs[1] not in links and len(links & set(aliases)) > 85

    found_link = next(row for row in parse_csv(client.download(job_id)) if row["evidence"] == "found")
    click_button(page, "Results")
    page.get_by_label("Search by name or id").fill(found_link["right_id"])
    page.locator(".item", has_text=found_link["right_name"]).first.click()
    expect(page.locator("blockquote mark").first).to_be_visible()
    click_button(page, "Close")

    page.get_by_role("button", name="Rules").click()
    expect(page.locator(".rules img")).to_have_js_property("complete", True)
    assert page.locator(".rules img").evaluate("image => image.naturalWidth") > 300
    page.keyboard.press("y")  # The review tab is closed, so this adds no answer.
    page.get_by_role("button", name="Settings").click()
    page.get_by_label("Total budget").fill("16")
    page.get_by_role("button", name="Continue buying evidence").click()
    expect(page.locator(".tile", has_text="Spent").locator(".value")).to_have_text("16 of 16")
    assert client.get_job(job_id)["answers"] == 7


def test_page_adds_records_to_deduplication_job_and_deletes_it(page, shared_daemon, client, tmp_path):
    records = make_people(310)
    job_id = client.wait_for_job(client.submit(records[:600], name="people")["id"])["id"]
    page.goto(f"{client.url}/#job={job_id}")
    page.get_by_label("Link or token").fill(shared_daemon.url)
    page.keyboard.press("Enter")
    clusters = page.locator(".tile", has_text="Clusters").locator(".value")
    expect(clusters).to_have_text("300")
    page.get_by_role("button", name="Settings").click()
    added_path = write_csv(tmp_path / "more.csv", [records[0].keys(), *(record.values() for record in records[600:])])
    page.get_by_label("Add to").set_input_files(added_path)
    page.get_by_role("button", name="Add", exact=True).click()
    expect(clusters).to_have_text("310")
    expect(page.locator(".badge")).to_have_text("done")

    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.locator("#toast")).to_contain_text("Choose a file")
    page.get_by_label("Add to").set_input_files(added_path)
    click_button(page, "Add")
    expect(page.locator("#toast")).to_contain_text("already has a record with the id 'p300a'")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_label("Your records")).to_be_attached()
    assert job_id not in [job["id"] for job in client.list_jobs()]


def test_form_selects_sheet_header_row_and_key_column(page, shared_daemon, client, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as workbook:
        for name, records in (("2025", PEOPLE[:300]), ("2026", PEOPLE[100:])):
            sheet = workbook.add_worksheet(name)
            rows = [list("ABCDEF"), ["badge", *list(PEOPLE[0])[1:], "line"]]
            rows += [[*record.values(), number] for number, record in enumerate(records)]
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    page.goto(shared_daemon.url)
    page.get_by_label("Find duplicates").check()
    page.get_by_label("Your records").set_input_files(tmp_path / "book.xlsx")
    page.get_by_label("Sheet of").select_option("2026")
    page.get_by_label("Header row of").select_option("2")
    expect(page.locator(".preview")).to_contain_text("500 records")
    page.get_by_label("Key column of").select_option("badge")
    click_button(page, "Check the fields")
    click_button(page, "Start")
    expect(page.locator(".badge")).to_have_text("done")
    rows = parse_csv(client.download(page.url.rpartition("=")[2], "clusters.csv"))
    assert [row["id"] for row in rows] == [record["id"] for record in PEOPLE[100:]]


def test_links_are_searched_corrected_and_restored_in_answers(page, shared_daemon, client):
    job_id = client.wait_for_job(client.submit(PEOPLE[0::2], PEOPLE[1:580:2])["id"])["id"]
    links = parse_pairs(client.download(job_id))
    open_job(page, shared_daemon, job_id, "results")
    click_button(page, "Next")
    expect(page.locator(".pager")).to_contain_text(f"26–50 of {len(links)}")
    page.get_by_label("Search by name or id").fill(f"{PEOPLE[14]['surname'].upper()} p7a")
    expect(page.locator(".item")).to_have_count(1)
    page.locator(".item").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.locator(".comparison").first).to_contain_text(PEOPLE[14]["dob"])
    click_button(dialog.get_by_label("Answer for p7b"), "No match")
    expect(dialog.locator(".candidate", has_text="p7b")).to_contain_text("not linked")
    dialog.get_by_text("Link to another record").click()
    dialog.get_by_label("Search by name or id").fill("p200b")
    expect(dialog.locator(".finder .item")).to_have_count(1)
    click_button(dialog, "Link")
    expect(dialog.locator(".candidate", has_text="p200b").locator(".linked")).to_be_visible()
    click_button(dialog, "Close")
    corrected_links = parse_pairs(client.download(job_id))
    assert ("p7a", "p200b") in corrected_links and ("p7a", "p7b") not in corrected_links
    expect(get_tile(page, "Links")).to_have_text(str(len(corrected_links)))

    click_button(page, "Answers")
    click_button(page, "Learn from answers")
    expect(page.locator(".learning")).to_contain_text("Learned from 2 answers")
    click_button(page.get_by_label("Answer for p7a and p7b"), "Unsure")
    expect(page.get_by_label("Answer for p7a and p7b").locator("[aria-pressed=true]")).to_have_text("Unsure")
    for remaining_count in (1, 0):
        click_button(page.locator(".answer").last, "Remove")
        expect(page.locator(".answer")).to_have_count(remaining_count)
    client.wait_for_job(job_id)
    assert parse_pairs(client.download(job_id)) == links


def test_clusters_are_split_and_joined_on_a_phone(page, shared_daemon, client):
    def assert_page_fits():
        assert page.evaluate("document.documentElement.scrollWidth") == 390

    job_id = client.wait_for_job(client.submit(PEOPLE)["id"])["id"]
    page.set_viewport_size({"width": 390, "height": 800})
    open_job(page, shared_daemon, job_id, "results")
    page.get_by_label("Search by name or id").fill("p17a")
    expect(page.locator(".item")).to_have_count(1)
    assert_page_fits()
    page.locator(".item").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_text("Join another record's cluster").click()
    dialog.get_by_label("Search by name or id").fill("p250a")
    expect(dialog.locator(".finder .item")).to_have_count(1)
    click_button(dialog, "Join")
    expect(dialog.locator(".cluster tbody tr")).to_have_count(4)
    dialog.get_by_label("Select p17b").check()
    click_button(dialog, "Split off the selected records")
    expect(dialog.locator(".cluster tbody td:first-child")).to_have_text(["p17a", "p250a", "p250b"])
    click_button(dialog, "Undo")
    expect(dialog.locator(".cluster tbody tr")).to_have_count(4)
    click_button(dialog, "Close")
    expect(get_tile(page, "Clusters")).to_have_text("299")

    for tab, selector in (("Review", ".pair"), ("Answers", ".answer"), ("Settings", "form"), ("Rules", ".rules img")):
        click_button(page, tab)
        expect(page.locator(selector).first).to_be_visible()
        assert_page_fits()
    assert page.locator(".rules img").evaluate("image => image.width / image.naturalWidth") > 0.95  # Of 13 px text.


def test_double_click_and_space_answer_only_the_displayed_pair(page, shared_daemon, client):
    job_id = client.wait_for_job(client.submit(PEOPLE[0::2], PEOPLE[1::2])["id"])["id"]
    open_job(page, shared_daemon, job_id)
    expect(page.locator(".pair")).to_be_visible()
    page.get_by_role("button", name="Match", exact=True).hover()
    for click_count in (1, 2):  # The second click arrives after the next pair has.
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        expect(page.locator(".counter")).to_have_text("1 answer saved")
    page.keyboard.press("Space")
    page.keyboard.press("u")
    expect(page.locator(".counter")).to_have_text("2 answers saved")
    assert [row["label"] for row in parse_csv(client.download(job_id, "answers.csv"))] == ["match", "unsure"]


def test_draft_rejects_invalid_budget_and_stale_discard(page, shared_daemon, client, wiki):
    job_id = client.submit(*make_datasets(SHUFFLED_ALIASES[:120]), search=wiki.name, budget=0.012, start=False)["id"]
    open_job(page, shared_daemon, job_id)
    page.get_by_label("Budget").fill("5-")
    click_button(page, "Start")
    expect(page.locator(".problem", has_text="Enter a number")).to_be_visible()
    assert [client.get_job(job_id)[key] for key in ("state", "budget")] == ["draft", 0.012]

    client.wait_for_job(client.resume_job(job_id)["id"])
    click_button(page, "Discard")
    expect(page.locator("#toast")).to_contain_text("not discarded")
    expect(page.locator(".badge")).to_have_text("done")
    expect(get_tile(page, "Spent")).to_have_text("0 of 0.012")


def test_paused_job_continues_and_shows_failures_and_lost_connection(page, shared_daemon, client, wiki):
    respond, failures = wiki.handler, [StubResponse({}, 500)]
    wiki.handler = lambda request: failures.pop() if failures else respond(request)
    job_id = client.submit(*make_datasets(SHUFFLED_ALIASES[:120]), search=wiki.name, budget=9)["id"]
    client.pause_job(job_id)
    open_job(page, shared_daemon, job_id, "settings")
    click_button(page, "Continue buying evidence")
    expect(page.locator(".badge")).to_have_text("done")
    expect(page.locator(".notice", has_text="1 attempt")).to_contain_text("at a cost of 1.")
    page.context.set_offline(True)
    expect(page.locator("#offline")).to_be_visible()
    page.context.set_offline(False)
    expect(page.locator("#offline")).to_be_hidden()


def test_old_job_is_reached_and_renamed(page, shared_daemon, client):
    ids = [client.submit(["a", "b"], name=f"draft {number}", start=False)["id"] for number in range(31)]
    client.cancel_job(ids[0])
    page.goto(shared_daemon.url)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(f"#jobs a[href$='{ids[0]}']")).to_be_attached()
    page.get_by_label("Find a job").fill("DRAFT 0")
    expect(page.locator("#jobs a")).to_have_count(1)
    page.locator("#jobs a").click()
    click_button(page, "Settings")
    page.get_by_label("Name", exact=True).fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(MARKUP)
    wait_until(lambda: client.get_job(ids[0])["name"] == MARKUP)


def test_form_links_one_file_to_a_register(page, shared_daemon, tmp_path):
    aliases = SHUFFLED_ALIASES[300:320]
    page.goto(shared_daemon.url)
    page.get_by_label("Match to a register").check()
    path = write_csv(tmp_path / "names.csv", [("name",), *((short,) for short, _ in aliases)])
    page.get_by_label("Your records").set_input_files(path)
    click_button(page, "Check the fields")
    expect(page.locator(".queries li").first).to_contain_text("local: ")
    click_button(page, "Start")
    expect(page.locator(".badge")).to_have_text("done")
    click_button(page, "Results")
    page.get_by_label("Search by name or id").fill(aliases[0][1])
    expect(page.locator(".item").first).to_contain_text(aliases[0][0])
    click_button(page, "Files")
    with page.expect_download() as download:
        click_button(page, "Everything in one workbook as Excel")
    assert list(pl.read_excel(download.value.path().read_bytes(), sheet_id=0)) == ["annotated", "unmatched", "links"]
