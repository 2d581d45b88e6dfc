"""As a package, these tests let go of their shared `site` once they are done."""
