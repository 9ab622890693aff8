"""lazypatch.mindspeed does what MindSpeed's patch_utils does, without importing its targets."""
