"""The reconciliation connector against frugalink's own daemon."""

from tests.connectors.helpers import closing_connector, look_up_name, open_lookup
from tests.daemon.synthetic_data import make_people
from tests.servers.daemon import Daemon


async def test_daemon_is_a_register(tmp_path):
    records = make_people(300)
    person = records[1]
    with Daemon(tmp_path) as daemon:
        job_id = daemon.client.wait_for_job(daemon.client.submit(records[0::2], records[1::2])["id"])["id"]
        url = daemon.client.send_request("GET", f"/jobs/{job_id}/reconciliation")["url"]
        connector = open_lookup(f"reconcile:{url}", properties={"born": "dob", "town": "city"})
        async with closing_connector(connector):
            name = f"{person['first_name']} {person['surname']}"
            result = await look_up_name(connector, name, born=person["dob"], town=person["city"])
    assert (result.entries[0].id, result.entries[0].is_match, result.has_details) == (person["id"], True, False)
    assert url.rpartition("/")[2] not in connector.name
