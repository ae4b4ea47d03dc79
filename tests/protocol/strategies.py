"""Hypothesis strategies and settings for the protocol's property tests."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

quick_settings = settings(max_examples=60, suppress_health_check=list(HealthCheck))

# Includes a lone surrogate, which a JavaScript server can send.
short_texts = st.text(st.characters(codec="utf-8") | st.sampled_from('\ud83d\x00"\\[]{}#:@ \n'), max_size=12)
json_scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | short_texts
)
json_values = st.recursive(
    json_scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(short_texts, inner, max_size=3),
    max_leaves=5,
)


@st.composite
def corrupted_objects(draw, example):
    """Generate copies of `example` with some keys dropped and some values replaced by arbitrary JSON."""
    keys = st.sampled_from(sorted(example))
    dropped_keys = draw(st.sets(keys, max_size=2))
    replacements = draw(st.dictionaries(keys, json_values, max_size=2))
    return {key: value for key, value in example.items() if key not in dropped_keys} | replacements
