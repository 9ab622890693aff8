"""``check`` on the models of Django, which can be imported only after ``django.setup()``."""

import pytest

pytestmark = pytest.mark.apps


def test_check_with_a_set_that_sets_django_up(project):
    target = "django.contrib.auth.models:User.get_full_name"
    apps = ["django.contrib.auth", "django.contrib.contenttypes"]
    project.write(
        {
            "settings.py": f"INSTALLED_APPS = {apps}",
            "patches.py": f"import lazypatch\nlazypatch.replace({target!r}, lambda self: '')",
            "setup_django.py": "import django\ndjango.setup()",
        }
    )
    env = {"DJANGO_SETTINGS_MODULE": "settings"}
    alone = project.lazypatch("check", "-p", "patches.py", env=env)
    assert "1 judged from source" in alone.stdout and "AppRegistryNotReady" in alone.stderr
    both = project.lazypatch("check", "-p", "patches.py", "-p", "setup_django.py", env=env)
    assert both.stdout == "ok: 1 patch (1 applied)\n"
