"""Fixtures for the tests of operations."""

import pytest


@pytest.fixture
async def operator(open_session):
    """A session in Operate that holds the consumer lock."""
    session = await open_session()
    session.mode_control.take_over()
    return session
