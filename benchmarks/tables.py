"""The benchmarks' figures as the tables of the performance page. A benchmark that has not been run has no rows."""

import re

_PEERS = {"batched": "a batched confluent-kafka loop", "quix": "Quix Streams"}
_WORKLOADS = {"count": "Runtime alone", "diary": "Diary with advice", "dropout": "Journeys"}
_GATEWAY_LOADS = {
    "batches_of_1000": "batches of 1,000",
    "singly_32_connections": "singly, 32 connections",
    "singly_1_connection": "singly, 1 connection",
}


def write_tables(results, page):
    """Replace what stands between each pair of markers. Returns the main table."""

    def table(header, **sources):
        rows = [row for name, source in sources.items() if name in results for row in source(results[name])]
        lines = (header, ["---"] * len(header), *rows) if rows else ()
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    compared = ("Work", "sleepstream", "Peers", "Against the fastest", "Against 0.2.0")
    alone = {"latency": _latency, "waiting": _waiting, "live_scoring": _live_scoring, "scoring": _scoring_alone}
    alone |= {"urgent": _urgent}
    alone |= {"reading": _reading, "recorder": _recorder, "inbox": _inbox, "diary": _diary, "dropout": _dropout}
    sizing = ("Service", "Users", "Memory", "Random users", "Of the cached rate", "Restart", "Rebuilding")
    tables = {
        "results": f"On {results['machine']}.\n\n"
        + table(compared, streams=_streams, replays=_replays, scoring=_scoring, gateway=_gateway),
        "alone": table(("Work", "Measured"), **alone, footprint=_footprint),
        "commands": table(("Command or route", "Usual", "Ten times"), commands=_commands),
        "sizing": table(sizing, recovery=_workers),
        "state": table(("Service", "State", "Changelog for one more event of the largest user"), recovery=_state),
    }
    text = page.read_text()
    for name, lines in tables.items():
        text = re.sub(rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", rf"\1\n{lines}\n\n\2", text)
    page.write_text(text)
    return tables["results"]


def _rate(figure, unit=""):
    """Three digits are more than runs agree on."""
    return f"{float(f'{figure:.3g}'):,.0f}{unit}/s"


def _cost(run):
    return f"{run['seconds']:.1f} s, {run['peak_mib']:,} MiB"


def _streams(streams):
    for name, found in streams.items():
        ours, before = found["sleepstream"]["events_per_s"], found["released"]["events_per_s"]
        peers = sorted(((found[peer]["events_per_s"], _PEERS[peer]) for peer in _PEERS if peer in found), reverse=True)
        listed = ", ".join(f"{label} {_rate(figure)}" for figure, label in peers)
        against = f"{ours / peers[0][0]:.2f}x", f"{ours / before:.2f}x its {_rate(before)}"
        yield f"{_WORKLOADS[name]}, Kafka to Kafka", _rate(ours), listed, *against


def _replays(replays):
    for name, found in replays.items():
        ours, before = found["sleepstream"], found["released"]
        yield f"{name}, the whole command", f"{ours:.1f} s", "", "", f"{before / ours:.2f}x its {before:.1f} s"


def _scoring(scoring):
    for where, peer, title in (
        ("library", "yasa", "library"),
        ("command", "yasa", "command"),
        ("gssc", "gssc", "on GSSC"),
    ):
        for labels in ("without_labels", "with_labels"):
            ours, theirs = (scoring[where][name]["wall_s"] for name in (labels, peer))
            compared = f"{ours:.2f} s", f"{peer.upper()} {theirs:.2f} s", f"{theirs / ours:.1f}x"
            yield f"A night {labels.replace('_', ' ')}, {title}", *compared, ""


def _gateway(gateway):
    for name, title in _GATEWAY_LOADS.items():
        ours, peer = (gateway[server + name]["events_per_s"] for server in ("", "plain_"))
        yield f"Gateway, {title}", _rate(ours), f"plain FastAPI {_rate(peer)}", f"{ours / peer:.1f}x", ""


def _latency(latency):
    for name, loads in latency.items():
        for load, found in loads.items():
            runs = (f"{share} {', '.join(map(str, found[f'{share}_ms']))} ms" for share in ("p50", "p99"))
            yield f"Publish to result, {name} at {load} load ({_rate(found['events_per_s'])})", "; ".join(runs)


def _waiting(found):
    yield (
        "Posting an entry and waiting for its results",
        "median {median_ms:.0f} ms, p95 {p95_ms:.0f} ms".format(**found),
    )


def _urgent(found):
    yield "From a positive answer to its webhook, behind 2,000 dropout alerts", f"at most {found['slowest_s']:.2f} s"


def _live_scoring(live):
    yield "Live scoring, 3 channels at 256 Hz", f"{live['times_real_time']:,}x real time"


def _scoring_alone(scoring):
    default, deep = (scoring[where]["relabelling"]["wall_s"] for where in ("library", "gssc"))
    yield "Relabelling a night", f"{default:.2f} s; on GSSC {deep:.2f} s"
    yield "Scoring 72 h of a mouse", _cost(scoring["72_hours"])


def _reading(files):
    ratios = [found["ratio"] for found in files.values()]
    yield (
        f"Reading ten times the usual size, {len(files)} kinds of file",
        f"{min(ratios):.1f} to {max(ratios):.1f} times as long",
    )


def _recorder(recorder):
    for name in ("diary", "dropout"):
        sqlite, postgresql = (recorder[f"{name}_{kind}"]["events_per_s"] for kind in ("sqlite", "postgresql"))
        yield f"Recorder, {name} records", f"SQLite {_rate(sqlite)}, PostgreSQL {_rate(postgresql)}"


def _inbox(databases):
    for title, view in (("Inbox", "first_page"), ("Overview", "overview"), ("Users by risk", "users_by_risk")):
        times = {kind: pages[view]["median_ms"] for kind, pages in databases.items()}
        yield f"{title}, 100,000 users", "SQLite {sqlite:.0f} ms, PostgreSQL {postgresql:.0f} ms".format(**times)


def _diary(diary):
    yield "Training on 400,000 diaries", _cost(diary["train_400000"])


def _dropout(dropout):
    yield "Dropout replay, library", _rate(dropout["replay_events_per_s"])
    ticks = (f"{int(due):,} due: {ms:.3g} ms" for due, ms in dropout["tick_ms_by_users_due"].items())
    yield "A tick, 1,000,000 users held", ", ".join(ticks)


def _footprint(found):
    yield "A warm `sleepstream up`", f"{found['warm_up']['seconds']} s"
    shared_once, each = (found["idle_demo"][name]["total"] / 1000 for name in ("pss_mb", "rss_mb"))
    yield "The idle demo", f"{shared_once:.2f} GB (PSS); {each:.2f} GB with shared pages counted for each process"


def _commands(commands):
    usual, tenfold = commands["usual"], commands["tenfold"]
    for name, run in usual["commands"].items():
        yield f"`{name}`", _cost(run), _cost(tenfold["commands"][name])
    slowest_first = sorted(tenfold["routes_ms"], key=tenfold["routes_ms"].get, reverse=True)
    sizes, others = [size["routes_ms"] for size in (usual, tenfold)], slowest_first[5:]
    for route in slowest_first[:5]:
        yield f"`GET {route}`", *(f"{size[route]:.0f} ms" for size in sizes)
    yield f"{len(others)} other GET routes", *(f"up to {max(map(size.get, others)):.0f} ms" for size in sizes)
    yield "The gateway's memory afterwards", *(f"{size['gateway_mib']} MiB" for size in (usual, tenfold))


def _workers(recovery):
    for name, found in recovery.items():
        for users, held in ((int(size), held) for size, held in found.items() if size.isdigit()):
            share = held["random_events_per_s"] / held["cached_events_per_s"]
            rates = _rate(held["random_events_per_s"]), f"{share:.0%}"
            starts = f"{held['restart_s']} s", _rate(held["users_rebuilt_per_s"], " users")
            yield name, f"{users:,}", f"{held['memory_mib']} MiB", *rates, *starts


def _state(recovery):
    for name, found in recovery.items():
        yield name, f"{found['state_bytes_per_user']:,} bytes a user", f"{found['changelog_bytes_per_event']:,} bytes"
