"""The benchmarks' figures as the tables of the performance page."""

import math
import re


def write_tables(results, page):
    """Replace what stands between each pair of markers. Returns the main table."""
    tables = {"results": _results(results), "commands": _commands(results), "sizing": _sizing(results)}
    text = page.read_text()
    for name, table in tables.items():
        text = re.sub(rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", rf"\1\n{table}\n\n\2", text)
    page.write_text(text)
    return tables["results"]


def _table(*rows):
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def _rate(figure):
    """Three digits are more than runs agree on."""
    return f"{float(f'{figure:.3g}'):,.0f}/s"


def _results(results):
    rows = [("Work", "sleepstream", "Peers", "Against the faster", "Ceiling")]
    streams, live = results["streams"], results["live_scoring"]
    for name, title in (("count", "Runtime alone"), ("diary", "Diary with advice"), ("dropout", "Journeys")):
        ours, quix, faust = (streams[name][runtime]["events_per_s"] for runtime in ("sleepstream", "quix", "faust"))
        ceiling = streams["bare_events_per_s"] if name == "count" else streams[name]["library_events_per_s"]
        rows.append(
            (
                f"{title}, Kafka to Kafka",
                _rate(ours),
                f"Quix Streams {_rate(quix)}, plain Faust {_rate(faust)}",
                f"{ours / max(quix, faust):.1f}x",
                f"{ours / ceiling:.0%} of {'a bare copy' if name == 'count' else 'the library'} at {_rate(ceiling)}",
            )
        )
    share = f"{live['times_real_time'] / live['library_times_real_time']:.0%} of the library"
    rows.append(("Live scoring, 3 channels at 256 Hz", f"{live['times_real_time']:,}x real time", "", "", share))
    for where, times in ((key, results["scoring"][key]) for key in ("library", "command")):
        for labels in ("with_labels", "without_labels"):
            ours, yasa = times[labels]["wall_s"], times["yasa"]["wall_s"]
            title = f"A night {labels.replace('_', ' ')}, {where}"
            rows.append((title, f"{ours:.2f} s", f"YASA {yasa:.2f} s", f"{yasa / ours:.1f}x", ""))
    gateway = {name: found["events_per_s"] for name, found in results["gateway"].items()}
    for name, plain, title in (
        ("batches_of_1000", "singly_32_connections", "batches of 1,000"),
        ("singly_32_connections", "singly_32_connections", "singly, 32 connections"),
        ("singly_1_connection", "singly_1_connection", "singly, 1 connection"),
    ):
        ours, peer = gateway[name], gateway[f"plain_{plain}"]
        rows.append((f"Gateway, {title}", _rate(ours), f"plain FastAPI {_rate(peer)}", f"{ours / peer:.1f}x", ""))
    return f"On {results['machine']}.\n\n" + _table(*rows, *((*row, "", "", "") for row in _without_peers(results)))


def _without_peers(results):
    for name, found in results["latency"].items():
        yield (
            f"Publish to result, {name} at {_rate(found['events_per_s'])}",
            f"p50 {found['p50_ms']:.0f} ms, p99 {found['p99_ms']:.0f} ms",
        )
    for name in ("diary", "dropout"):
        sqlite, postgresql = (
            results["recorder"][f"{name}_{kind}"]["events_per_s"] for kind in ("sqlite", "postgresql")
        )
        yield f"Recorder, {name} records", f"SQLite {_rate(sqlite)}, PostgreSQL {_rate(postgresql)}"
    slowest = {
        kind: max(found["median_ms"] for name, found in pages.items() if name != "csv_of_open_alerts")
        for kind, pages in results["inbox"].items()
    }
    yield (
        "Inbox of 10,000 alerts, slowest view",
        "SQLite {sqlite:.0f} ms, PostgreSQL {postgresql:.0f} ms".format(**slowest),
    )
    yield "Relabelling a night", f"{results['scoring']['library']['relabelling']['wall_s']:.2f} s"
    yield "Scoring 72 h of a mouse", _cost(results["scoring"]["72_hours"])
    yield "Training on 400,000 diaries", _cost(results["diary"]["train_400000"])
    yield "Dropout replay, library", _rate(results["dropout"]["replay_events_per_s"])
    ticks = results["dropout"]["tick_ms_by_users_due"]
    yield (
        "A tick, 1,000,000 users held",
        ", ".join(f"{int(due):,} due: {ms:.3g} ms" for due, ms in ticks.items() if ms < 1000),
    )
    yield "`sleepstream --help`", f"{results['commands']['help_s']:.2f} s"
    yield "A warm `sleepstream up`", f"{results['commands']['usual']['warm_up_s']:.0f} s"


def _cost(run):
    return f"{run['seconds']:.1f} s, {run['peak_mib']:,} MiB"


def _commands(results):
    usual, tenfold = (results["commands"][size] for size in ("usual", "tenfold"))
    rows = [(f"`{name}`", _cost(run), _cost(tenfold["commands"][name])) for name, run in usual["commands"].items()]
    slowest_first = sorted(tenfold["routes_ms"], key=tenfold["routes_ms"].get, reverse=True)
    sizes = [size["routes_ms"] for size in (usual, tenfold)]
    rows += [(f"`GET {route}`", *(f"{size[route]:.0f} ms" for size in sizes)) for route in slowest_first[:5]]
    others = slowest_first[5:]
    rows.append((f"{len(others)} other GET routes", *(f"up to {max(map(size.get, others)):.0f} ms" for size in sizes)))
    rows.append(("The gateway's memory afterwards", *(f"{size['gateway_mib']} MiB" for size in (usual, tenfold))))
    return _table(("", "Usual", "Ten times"), *rows)


def _sizing(results):
    rows = [("Service", "Measured", "Calculated")]
    for name, found in results["recovery"].items():
        rows.append(
            (
                name,
                f"{found['state_bytes_per_user']:,} bytes of state a user; a worker with 1,000,000 users takes "
                f"{found['memory_bytes_per_user'] / 1000:.1f} GB and recovers in {found['recovery_s']:.0f} s",
                f"10 such workers, {found['memory_bytes_per_user'] / 100:.0f} GB of memory in all, "
                f"and {found['state_bytes_per_user'] / 100:.0f} GB of compacted changelog a replica",
            )
        )
    live = results["live_scoring"]
    night_gb = live["state_bytes_per_hour"] * 8 * 10_000 / 1e9
    rows.append(
        (
            "scoring",
            f"{live['state_bytes_per_hour']:,} bytes of state for an hour of three channels",
            f"{math.ceil(10_000 / (live['times_real_time'] / 2))} workers at half load; "
            f"{night_gb:.1f} GB of state for each night that is kept, so {30 * night_gb:.0f} GB for 30 days",
        )
    )
    return _table(*rows)
