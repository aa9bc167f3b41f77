import httpx

from tests.gateway.visitors import PASSWORD, api_path


def test_tokens_go_with_their_owner_unless_they_are_kept(cli, node):
    for name in ("kai", "lea", "mo"):
        cli.ok("users", "set", name, "--role", "admin", stdin=PASSWORD)
        with httpx.Client(base_url=node.url, headers={"Origin": node.url}, trust_env=False) as browser:
            browser.post(api_path("SignIn"), json={"name": name, "password": PASSWORD}).raise_for_status()
            token = {"name": f"of-{name}", "role": "ROLE_ADMIN"}
            browser.post(api_path("CreateToken"), json=token).raise_for_status()
    assert "Revoked their token of-kai" in cli.ok("users", "delete", "kai")
    assert cli.ok("users", "delete", "lea", "--keep-tokens") == "Deleted lea."
    owners = {
        token["name"]: token["owner"] for token in cli.json("tokens") if token["name"].startswith("of-")
    }
    assert owners == {"of-lea": "", "of-mo": "mo"}
