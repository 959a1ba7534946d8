"""The addresses of the archive, of a project's steps and of the study."""

from collections.abc import Callable
from typing import TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Route

from ..project import Project
from ..records.problem import Doubt
from ..study.page import PAGE_NAME, STYLE_SHEET
from .archive_rows import archive_csv
from .archive_screen import check_picture, describe_archive, rows_in
from .loop import Loop
from .messages import json_response
from .study_screen import describe_study, save_study, study_figure
from .workspace import Workspace

Body = TypeVar("Body")

_AS_DOWNLOAD = {"Content-Disposition": f"attachment; filename={PAGE_NAME}"}


class _Export(msgspec.Struct):
    ids: list[str]


class _Confirmation(msgspec.Struct):
    """Of one case, or with no `id` of all that wait for that."""

    doubt: Doubt
    id: str | None = None


class _Attachment(msgspec.Struct):
    id: str
    labels: str


class _LeavingOut(msgspec.Struct):
    id: str
    reason: str


class _StudyChoice(msgspec.Struct):
    by: str = ""
    over: str = ""


class _Draw(_StudyChoice, kw_only=True):
    count: int


def archive_routes(workspace: Workspace, loop: Loop | None) -> list[BaseRoute]:
    def export(body: _Export) -> Response:
        rows = {row.id: row for row in rows_in(workspace)}
        table = archive_csv(
            (rows[each] for each in body.ids if each in rows), workspace.phases, workspace.records.columns
        )
        return Response(table.encode("utf-8-sig", "backslashreplace"), media_type="text/csv")

    def confirm(body: _Confirmation) -> Response:
        return json_response(workspace.confirm([workspace.record(body.id).name] if body.id else None, body.doubt))

    def attach(body: _Attachment) -> Response:
        workspace.attach(body.labels, workspace.record(body.id))
        return json_response(None)

    def choice(request: Request) -> tuple[str | None, str | None]:
        return request.query_params.get("by"), request.query_params.get("over")

    def figure(request: Request) -> Response:
        picture = study_figure(workspace, request.path_params["name"], *choice(request))
        return Response(picture, media_type="image/svg+xml")

    return [
        Route("/archive", lambda _: json_response(describe_archive(workspace))),
        _post("/archive/export", _Export, export),
        _post("/archive/confirm", _Confirmation, confirm),
        _post("/archive/attach", _Attachment, attach),
        Route("/study", lambda request: json_response(describe_study(workspace, *choice(request)))),
        Route("/study/study.css", lambda _: Response(STYLE_SHEET.read_bytes(), media_type="text/css")),
        Route("/study/{name}.svg", figure),
        *(_project_routes(workspace, workspace.project) if workspace.project else ()),
        *(_loop_routes(loop) if loop else ()),
    ]


def _project_routes(workspace: Workspace, project: Project) -> list[BaseRoute]:
    def leave_out(body: _LeavingOut) -> Response:
        project.leave_out(workspace.record(body.id).name, body.reason)
        return json_response(None)

    def draw(body: _Draw) -> Response:
        project.draw_spot_checks(body.count, body.by)
        workspace.refresh()
        return json_response(None)

    def page(_: Request) -> Response:
        return Response((project.study_dir / PAGE_NAME).read_bytes(), headers=_AS_DOWNLOAD, media_type="text/html")

    return [
        _post("/archive/leave-out", _LeavingOut, leave_out),
        _post("/study/spot-checks", _Draw, draw),
        _post("/study/save", _StudyChoice, lambda body: json_response(save_study(project, body.by, body.over))),
        Route("/study/page", page),
        Route("/check/{name}", lambda request: FileResponse(check_picture(project, request.path_params["name"]))),
    ]


def _loop_routes(loop: Loop) -> list[BaseRoute]:
    def describe(_: Request) -> Response:
        return json_response(loop.describe())

    def start(request: Request) -> Response:
        loop.start(request.path_params["step"])
        return describe(request)

    def cancel(request: Request) -> Response:
        loop.cancel(request.path_params.get("step"))
        return describe(request)

    return [
        Route("/loop", describe),
        Route("/loop", cancel, methods=["DELETE"]),
        Route("/loop/{step}", start, methods=["POST"]),
        Route("/loop/{step}", cancel, methods=["DELETE"]),
    ]


def _post(address: str, form: type[Body], answer: Callable[[Body], Response]) -> Route:
    async def handle(request: Request) -> Response:
        return await run_in_threadpool(answer, msgspec.convert(await request.json(), form))

    return Route(address, handle, methods=["POST"])
