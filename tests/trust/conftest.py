import pytest

# So that their failures show the values.
pytest.register_assert_rewrite(
    *(f"tests.trust.{name}" for name in ("crashing", "plain_model", "queue_model"))
)
