"""`vkmn serve`: serve the web page and the HTTP API."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from vkmn.cli import options
from vkmn.cli.output.terminal import sanitize_text
from vkmn.utils.errors import VkmnError
from vkmn.utils.extras import format_install_hint

EPILOG = "Example: vkmn serve --facts shop.kb"

_SERVER_DEPENDENCIES = ("fastapi", "fastapi_offline", "psutil", "python_multipart", "uvicorn")
_ACCESS_PANEL = "Access and limits"


@options.add_model_options()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    host: Annotated[
        str, typer.Option(help="0.0.0.0 accepts remote clients, with a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(
            envvar="VKMN_TOKEN", help="Allows asking and editing.", rich_help_panel=_ACCESS_PANEL
        ),
    ] = None,
    ask_token: Annotated[
        str | None,
        typer.Option(
            envvar="VKMN_ASK_TOKEN",
            help="Allows asking and reading, but not export.",
            rich_help_panel=_ACCESS_PANEL,
        ),
    ] = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Disable editing.", rich_help_panel=_ACCESS_PANEL)
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A host name that clients use. Repeatable.",
            rich_help_panel=_ACCESS_PANEL,
        ),
    ] = None,
    max_upload: Annotated[
        int,
        typer.Option(
            min=1, metavar="MB", help="Maximum request size.", rich_help_panel=_ACCESS_PANEL
        ),
    ] = 50,
    max_queue: Annotated[
        int,
        typer.Option(min=1, help="Maximum concurrent questions.", rich_help_panel=_ACCESS_PANEL),
    ] = 32,
    images: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The directory of the photos that a fact file names."),
    ] = None,
    *,
    model_options: options.ModelOptions,
) -> None:
    """Serve the page and the API. Edits go to the first knowledge base in --facts, or a default."""
    if missing := [name for name in _SERVER_DEPENDENCIES if not find_spec(name)]:
        raise VkmnError(f"Serving needs {missing[0]}. {format_install_hint('serve')}")

    from vkmn.bundled import DEMO_PHOTO
    from vkmn.knowledge.store import KnowledgeBase
    from vkmn.server import runner
    from vkmn.server.access import create_access_policy
    from vkmn.server.editable_base import get_read_only_reason, resolve_editable_base_path
    from vkmn.server.middleware import RequestLimits

    with runner.open_listening_socket(host, port) as listener:
        address, port = listener.getsockname()[:2]
        access = create_access_policy(address, token or "", ask_token or "", allow_host or [], host)
        facts = model_options.facts or []
        editable_path = resolve_editable_base_path(facts, read_only)
        is_new = editable_path and not editable_path.exists()
        paths = [*([editable_path] if editable_path else []), *facts]
        with (
            KnowledgeBase.open_for_editing(editable_path)
            if editable_path and not read_only
            else nullcontext()
        ):
            answerer = options.load_answerer(replace(model_options, facts=paths))
            # Warm up, so that the first request does not wait for model loading.
            answerer.load_stages()
            answerer.ask(DEMO_PHOTO, "What is this?")

        from vkmn.server.app import create_app

        limits = RequestLimits(upload_bytes=max_upload * 1_000_000, questions=max_queue)
        app = create_app(answerer, access, limits, read_only)
        runner.warm_up(app)
        save_notice = f"Edits are saved in {editable_path}{', a new base' if is_new else ''}."
        typer.echo(
            sanitize_text(get_read_only_reason(editable_path, read_only) or save_notice), err=True
        )
        # Print only a generated token, in the URL fragment, which browsers never send to a server.
        fragment = f"#token={access.token}" if access.token and not token else ""
        typer.echo(runner.format_server_url(address, port) + fragment)
        typer.echo("Open that address. Ctrl+C stops the server.", err=True)
        with suppress(KeyboardInterrupt):
            runner.create_server(app).run([listener])
