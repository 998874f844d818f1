"""Fixtures that run uvicorn on loopback with the tiny model."""

import threading

import pytest
import server_helpers

from vkmn import KnowledgeBase
from vkmn.server.access import create_access_policy
from vkmn.server.app import create_app
from vkmn.server.middleware import RequestLimits
from vkmn.server.runner import create_server, format_server_url, open_listening_socket


@pytest.fixture
def start_server(load_tiny_model, scripted_reader, exact_recognition, tmp_path):
    """Return a function that serves a new knowledge base and `files`, and returns a client."""
    running_servers = []

    def start(
        *files,
        read_only=False,
        token="",
        ask_token="",
        address="127.0.0.1",
        base_name="shop.kb",
        **limits,
    ):
        """`address` affects only the access policy. The socket is always on loopback."""
        KnowledgeBase(tmp_path / base_name, create=True).close()
        model = server_helpers.bias_toward_fact_slots(
            load_tiny_model([tmp_path / base_name, *files])
        )
        access = create_access_policy(address, token, ask_token)
        server = create_server(create_app(model, access, RequestLimits(**limits), read_only))
        listener = open_listening_socket("127.0.0.1", 0)
        client = server_helpers.ApiClient(format_server_url(*listener.getsockname()), token)
        client.model, thread = model, threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        running_servers.append((client, server, thread))
        return client

    yield start
    for client, server, thread in running_servers:
        client.close()
        server.should_exit = True
        thread.join()


@pytest.fixture
def api(start_server):
    return start_server()


@pytest.fixture
def vases_csv(tmp_path):
    path = tmp_path / "vases.csv"
    path.write_text("id,name,maker\n" + "".join(f"V/{n},Vase,Maker {n}\n" for n in range(3)))
    return path


@pytest.fixture
def mock_answer(api):
    """Return a function that mocks answers with `build_answer(thing)` and records the calls.

    Each call is recorded as `(image, thing)`.
    """

    def install_mock(build_answer):
        calls = []

        def ask_many(image, questions, choices, *, thing, facts_only):
            calls.append((image, thing))
            return [build_answer(thing)] * len(questions)

        api.model.ask_many = ask_many
        return calls

    return install_mock
