import re
import stat

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from sleepstream.client.http import HttpClient
from sleepstream.client.models import NewKey
from sleepstream.errors import UnavailableError
from sleepstream.store import keys
from sleepstream.store.database import open_database
from sleepstream_gateway.access.directory import ensure_admin_key
from sleepstream_gateway.app import bare_app
from sleepstream_gateway.settings import GatewaySettings
from tests.memory import capped
from tests.store.events import entry
from tests.support import eventually

ROLES = ("publisher", "clinician", "coach", "scorer", "admin")
# Written out here, and not read from the routes, so that opening one by mistake fails a test.
PUBLIC = r"GET /(healthz|readyz|metrics|openapi\.json|docs(/oauth2-redirect)?|static-offline-docs|console.*|sign-on.*|)"
OPEN_TO = {
    r"POST /v1/(diary|journey)-events(/batch)?": {"publisher"},
    r"POST /v1/(psg-chunks(/batch)?|recordings)": {"publisher", "scorer"},
    r"GET /v1/questions|DELETE /v1/users/x/diary/x": {"publisher", "clinician"},
    r"POST /v1/wearable-nights(/batch)?": {"publisher"},
    r"GET /v1/(wearable-nights|users/x/diary/x/prefill)": {"clinician"},
    r"POST /v1/psg-labels(/batch)?": {"scorer"},
    r"GET /v1/(diary-\w+|reminders|journey-events|dropout-scores|users|alert.*)": {"clinician"},
    r"GET /v1/(care-plans|users/x/journeys|programmes/x(/.*)?)": {"clinician"},
    r"GET /v1/(enrolments|all-proposals|trial-consents|trial-decisions)|\w+ /v1/users/x/enrolments.*": {"clinician"},
    r"GET /v1/(overview|risk-ranks|standings|users/x/timeline|trials.*)": {"clinician"},
    r"GET /v1/(outcomes|cases|notes|users/x/(summary|nights|version))": {"clinician"},
    r"POST /v1/users/x/(case|notes|alerts)|DELETE /v1/users/x/unread-comments/x": {"clinician", "coach"},
    r"GET /v1/(attention|unread-comments)": {"clinician"},
    r"POST /v1/trial-consents(/batch)?": {"publisher", "clinician"},
    r"GET /v1/users/x/trials": {"clinician"},
    r"GET /v1/(export-checkpoint|removals)": {"clinician"},
    r"POST /v1/(gone|alerts/x/actions)": {"clinician", "coach"},
    r"GET /v1/(held-)?sleep-plans": {"clinician"},
    r"\w+ /v1/(sleep-window-proposals|users/x/(sleep-window.*|sleep-plan|advice-items|recorded-nights))": {"clinician"},
    r"GET /v1/recordings.*": {"clinician", "scorer"},
    r"GET /v1/stream": {"clinician", "scorer"},
    r"(POST|DELETE) /v1/session|GET /v1/session/features": {"clinician", "coach", "scorer"},
    r"GET /v1/(session|programmes)": {"publisher", "clinician", "scorer"},
}


def every_route():
    return [
        (method, re.sub(r"{[^}]+}", "x", route.path))
        for route in iter_route_contexts(bare_app().routes)
        for method in (route.methods or {"GET"}) - {"HEAD"}
    ]


def status(http, method, path, headers):
    http.cookies.clear()
    with http.stream(method, path, headers=headers) as response:
        return response.status_code


def test_every_route_admits_exactly_its_roles(site):
    headers = {role: site.key(role) for role in ROLES}
    closed = [(method, path) for method, path in every_route() if not re.fullmatch(PUBLIC, f"{method} {path}")]
    assert len(closed) > 40
    with httpx.Client(base_url=site.gateway.url, trust_env=False) as http:
        for method, path in closed:
            route = f"{method} {path}"
            assert status(http, method, path, {}) in (401, 429), route
            assert status(http, method, path, {"Authorization": "Bearer wrong"}) in (401, 429), route
            statuses = {role: status(http, method, path, headers[role]) for role in ROLES}
            expected = next((roles for pattern, roles in OPEN_TO.items() if re.fullmatch(pattern, route)), set())
            if method == "GET" and "clinician" in expected:
                expected = expected | {"coach"}
            assert {role for role in ROLES if statuses[role] != 403} == expected | {"admin"}, route
            assert max(statuses.values()) < 500, route


def test_key_tied_to_a_user_reaches_only_that_user(site, user):
    own = site.key("publisher", user)
    site.client.publish([entry(f"other-{user}")])
    batch = b"[%b,%b]" % (entry(user).encode(), entry("another").encode())
    answer = site.http.post("/v1/diary-events/batch", content=batch, headers=own).json()
    assert (answer["accepted"], answer["refused"][0]["index"]) == (1, 1)
    for name in (user, f"other-{user}"):
        site.once("/v1/diary-events", lambda page: page["items"], user_id=name)
    assert [item["user_id"] for item in site.http.get("/v1/diary-events", headers=own).json()["items"]] == [user]
    for path in ("diary-events?user_id=another", "stream?user_id=another", "stream?topic=dropout-alerts"):
        assert status(site.http, "GET", f"/v1/{path}", own) == 403
    assert site.http.post("/v1/recordings?species=human", headers=own).status_code == 403


def test_key_revoked_elsewhere_loses_its_requests_its_session_and_its_stream(site):
    key = site.client.create_key(NewKey(name="leaver", role="clinician"))
    headers = {"Authorization": f"Bearer {key.secret}"}
    with httpx.Client(base_url=site.gateway.url, trust_env=False) as browser:
        browser.post("/v1/session", headers=headers).raise_for_status()
        with browser.stream("GET", "/v1/alert-changes", headers=headers) as stream:
            keys.revoke(open_database(site.settings), key.id, now=1.0)
            assert stream.read().startswith(b": open")
        assert browser.get("/v1/alerts", headers=headers).status_code in (401, 429)
        assert browser.get("/v1/alerts").status_code in (401, 429)


def test_session_needs_its_csrf_token_to_change_anything_and_ends_at_sign_out(site):
    with httpx.Client(base_url=site.gateway.url, trust_env=False) as browser:
        answer = browser.post("/v1/session", headers=site.key("clinician"))
        cookie, token = answer.headers["set-cookie"], {"X-CSRF-Token": answer.json()["csrf_token"]}
        assert "HttpOnly" in cookie
        assert "SameSite=strict" in cookie
        assert browser.get("/v1/session").json()["csrf_token"] == token["X-CSRF-Token"]
        assert browser.delete("/v1/session").status_code == 403
        assert browser.delete("/v1/session", headers={"X-CSRF-Token": "guess"}).status_code == 403
        assert browser.post("/v1/session", headers=token).status_code == 403
        assert browser.delete("/v1/session", headers=token).status_code == 204
        assert browser.get("/v1/alerts", headers={"Cookie": cookie.partition(";")[0]}).status_code in (401, 429)


def test_cookie_is_secure_unless_the_gateway_is_addressed_as_this_machine(site):
    assert "Secure" in site.http.post("/v1/session", headers={"Host": "sleep.example"}).headers["set-cookie"]
    site.http.cookies.clear()


def test_first_key_is_in_a_private_file_and_only_its_hash_in_the_database(site):
    assert stat.S_IMODE(site.settings.api_key_file.stat().st_mode) == 0o600
    stored = b"".join(path.read_bytes() for path in site.settings.home.glob("sleepstream.db*"))
    assert keys.digest(site.settings.admin_key()).encode() in stored
    assert site.settings.admin_key().encode() not in stored + site.gateway.log.read_bytes()


def test_revoked_first_key_is_replaced_at_the_next_start(tmp_path):
    settings = GatewaySettings(home=tmp_path)
    engine = open_database(settings)
    ensure_admin_key(engine, settings)
    first = settings.admin_key()
    ensure_admin_key(engine, settings)
    assert settings.admin_key() == first
    keys.revoke(engine, keys.by_secret(engine, first).id, now=1.0)
    ensure_admin_key(engine, settings)
    assert keys.by_secret(engine, first) is None
    assert keys.by_secret(engine, settings.admin_key()).role == "admin"


def test_changing_the_configured_key_ends_the_old_one(tmp_path):
    engine, old, new = open_database(GatewaySettings(home=tmp_path)), "o" * 16, "n" * 16
    for secret in (old, new):
        ensure_admin_key(engine, GatewaySettings(home=tmp_path, api_key=secret))
    assert [bool(keys.by_secret(engine, secret)) for secret in (old, new)] == [False, True]
    assert not (tmp_path / "api-key").exists()
    with pytest.raises(ValueError, match="at least 16"):
        GatewaySettings(api_key="short")


def test_key_over_its_rate_gets_429_alone_and_stopping_ends_streams_cleanly(start_service, settings):
    gateway = start_service("gateway", requests_per_second=5)
    with capped(gateway), httpx.Client(base_url=gateway.url, trust_env=False) as http:
        admin = {"Authorization": f"Bearer {settings.admin_key()}"}
        other = http.post("/v1/keys", json={"name": "app", "role": "publisher"}, headers=admin).json()["secret"]
        assert 429 in [http.get("/v1/session", headers=admin).status_code for _ in range(20)]
        assert http.get("/v1/session", headers={"Authorization": f"Bearer {other}"}).status_code == 200
        eventually(lambda: http.get("/v1/session", headers=admin).status_code == 200, timeout_s=5)
    with HttpClient(gateway.url, settings.admin_key()) as client, client.stream() as results:
        gateway.process.terminate()
        with pytest.raises(UnavailableError, match="closed the stream"):
            next(results)
    assert gateway.process.wait(timeout=20) == 0
