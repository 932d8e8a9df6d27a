"""The scheduler's throughput over loopback with a durable store, and the accuracy of its rate limiter.

    python benchmarks/scheduler_throughput.py [--requests 50000] [--scrapy-python PYTHON] [--rates 20 200]

The baselines are a bare aiohttp loop that appends each response to a file and syncs it, and Scrapy with its
cache enabled. Each client runs in its own process, with 8 requests in flight.
"""

# Scrapy's interpreter also runs this file, and may predate `lazy import`. So each client imports its own libraries.
import argparse
import asyncio
import bisect
import json
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

CONCURRENCY = 8
BATCH_SIZE = 500
SNIPPET = 'Some words on <span class="searchmatch">a name</span>, and more words after it. ' * 3
PAGES = [{"ns": 0, "title": f"Page {index}", "pageid": index, "snippet": SNIPPET} for index in range(10)]
RESPONSE_BODY = json.dumps({"query": {"searchinfo": {"totalhits": 70}, "search": PAGES}}).encode()


def get_peak_memory_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def run_server(socket_descriptor):
    from aiohttp import web

    arrival_times = []

    async def handle_search(_):
        arrival_times.append(time.monotonic())
        return web.Response(body=RESPONSE_BODY, content_type="application/json")

    async def drain_arrival_times(_):
        response = web.json_response(arrival_times)
        arrival_times.clear()
        return response

    app = web.Application()
    app.add_routes([web.get("/api.php", handle_search), web.get("/arrivals", drain_arrival_times)])
    web.run_app(app, sock=socket.socket(fileno=socket_descriptor), print=None, access_log=None)


async def run_aiohttp_client(url, request_count, directory):
    import aiohttp

    indices = iter(range(request_count))

    async def send_requests(session, file):
        for index in indices:
            async with session.get(url, params={"srsearch": f'"name {index}"'}) as response:
                file.write(await response.read())
            os.fsync(file.fileno())

    with (directory / "responses").open("wb", buffering=0) as file:
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(send_requests(session, file) for _ in range(CONCURRENCY)))
    return {}


async def run_frugalink_client(url, request_count, directory, rate=1_000_000):
    from frugalink.cache import Store
    from frugalink.connectors import Query
    from frugalink.engine.scheduler import Scheduler
    from frugalink.engine.sources.search.provider import open_search_provider

    early_peak_mb = 0.0
    with Store(directory) as store:
        search = open_search_provider(f"mediawiki:{url}", store, rate=rate)
        scheduler = Scheduler(store, "job", request_count)
        for start in range(0, request_count, BATCH_SIZE):
            queries = (Query((f"name {index}",)) for index in range(start, min(start + BATCH_SIZE, request_count)))
            outcomes = await scheduler.send_requests(map(search.build_request, queries))
            assert all(outcome.status == "fetched" for outcome in outcomes)
            if start <= request_count // 5:
                early_peak_mb = get_peak_memory_mb()
        await search.close()
    return {"early_peak_mb": early_peak_mb}


def run_scrapy_client(url, request_count, directory):
    from scrapy import Request, Spider
    from scrapy.crawler import CrawlerProcess

    class SearchSpider(Spider):
        name = "searches"

        async def start(self):
            for index in range(request_count):
                yield Request(f'{url}?srsearch="name {index}"', dont_filter=True)

        def parse(self, response):
            response.json()

    process = CrawlerProcess(
        {
            "HTTPCACHE_ENABLED": True,
            "HTTPCACHE_DIR": str(directory),
            "CONCURRENT_REQUESTS": CONCURRENCY,
            "CONCURRENT_REQUESTS_PER_DOMAIN": CONCURRENCY,
            "DOWNLOAD_DELAY": 0,
            "LOG_ENABLED": False,
            "TELNETCONSOLE_ENABLED": False,
        }
    )
    process.crawl(SearchSpider)
    process.start()
    return {}


def run_client(client_name, url, request_count, *rate):
    clients = {"aiohttp": run_aiohttp_client, "frugalink": run_frugalink_client, "scrapy": run_scrapy_client}
    with tempfile.TemporaryDirectory() as directory:
        metrics = clients[client_name](url, int(request_count), Path(directory), *map(float, rate))
        metrics = asyncio.run(metrics) if asyncio.iscoroutine(metrics) else metrics
        print(json.dumps({**metrics, "cpu_seconds": time.process_time(), "peak_mb": get_peak_memory_mb()}))


def measure_client(base_url, client_name, request_count, *rate, python=sys.executable):
    """Return the client's metrics, and the time at which each of its requests reached the server."""
    command = [python, __file__, "--client", client_name, f"{base_url}/api.php", *map(str, (request_count, *rate))]
    metrics = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    with urllib.request.urlopen(f"{base_url}/arrivals") as response:
        arrival_times = json.load(response)
    sent_count = len(arrival_times)
    assert sent_count == request_count, f"{client_name} sent {sent_count} requests, expected {request_count}"
    return metrics, arrival_times


def compare_throughput(base_url, max_request_count, scrapy_python):
    runs = [("frugalink", max_request_count, sys.executable), ("aiohttp", max_request_count, sys.executable)]
    runs += [("scrapy", min(max_request_count, 10_000), scrapy_python)] if scrapy_python else []
    rates = {}
    for client_name, request_count, python in runs:
        metrics, arrival_times = measure_client(base_url, client_name, request_count, python=python)
        rates[client_name] = (request_count - 1) / (arrival_times[-1] - arrival_times[0])
        suffix = f" ({metrics['early_peak_mb']:.0f} MB after 20% of them)" if "early_peak_mb" in metrics else ""
        print(
            f"{client_name:10} {request_count:7,} requests {rates[client_name]:6,.0f} per second, "
            f"{1e6 * metrics['cpu_seconds'] / request_count:5,.0f} us of CPU each, {metrics['peak_mb']:.0f} MB{suffix}",
            flush=True,
        )
    for client_name, target_ratio in (("aiohttp", 0.5), ("scrapy", 2)):
        if client_name in rates:
            ratio = rates["frugalink"] / rates[client_name]
            print(f"frugalink / {client_name}: {ratio:.2f} (target: at least {target_ratio})")


def measure_rate_limit(base_url, rate, duration_seconds=10):
    _, arrival_times = measure_client(base_url, "frugalink", rate * (duration_seconds + 1), rate)
    # Requests are sent in bursts, so measure from each to the one at the same position in a later burst.
    intervals = [
        end - start for start, end in zip(arrival_times, arrival_times[rate * duration_seconds :], strict=False)
    ]
    peak_rate = max(bisect.bisect_left(arrival_times, start + 1) - index for index, start in enumerate(arrival_times))
    print(
        f"rate limit {rate}: {duration_seconds * len(intervals) / sum(intervals):.1%} utilization (target: 98%), "
        f"at most {peak_rate} in any second at the server (target: {rate})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--requests", type=int, default=50_000)
    parser.add_argument("--rates", type=int, nargs="*", default=[20, 200])
    parser.add_argument("--scrapy-python", help="an interpreter that has Scrapy")
    arguments = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        base_url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        with subprocess.Popen([sys.executable, __file__, "--serve", str(descriptor)], pass_fds=[descriptor]) as server:
            try:
                urllib.request.urlopen(f"{base_url}/arrivals").close()
                if arguments.requests:
                    compare_throughput(base_url, arguments.requests, arguments.scrapy_python)
                for rate in arguments.rates:
                    measure_rate_limit(base_url, rate)
            finally:
                server.terminate()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--serve", descriptor]:
            run_server(int(descriptor))
        case ["--client", *client_arguments]:
            run_client(*client_arguments)
        case _:
            main()
