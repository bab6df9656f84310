"""The tracker's methods that read or write one Task, or file several."""

from sqlalchemy import Connection

from foreman.api import messages
from foreman.api.generated import runs_pb2
from foreman.api.generated import tracker_pb2 as pb
from foreman.api.submit import MAX_WARNINGS, plan_in
from foreman.api.warnings import about_ticked
from foreman.errors import BadInput
from foreman.model.plans.diff import Change
from foreman.model.plans.edits import Edit, FiledTask, ListEdit, file_edits, file_plan, free_key
from foreman.model.plans.own_checks import ignored
from foreman.model.task import TaskState, identifier
from foreman.queue import tasks
from foreman.queue.record import comments
from foreman.text import rfc3339
from foreman.tracker import edits as filing
from foreman.tracker import initiatives, projects
from foreman.views.task import tasks as task_views


def detail(connection: Connection, task_id: int) -> pb.TaskDetail:
    row = tasks.get(connection, task_id)
    views = task_views.list_tasks(connection, row.initiative_id)
    return pb.TaskDetail(
        task=messages.task(next(view for view in views if view.id == task_id)),
        **vars(row.contract),
        repository=None if row.repository_url == initiatives.NOWHERE else row.repository_url,
        base=row.base_branch,
        parent=tasks.get(connection, row.parent_id).identifier if row.parent_id else None,
        blocks=(view.identifier for view in views if task_id in view.after),
        issue=row.issue_key,
        issue_url=row.issue_url,
        by_agent=row.by_agent,
        comments=(
            pb.TaskComment(
                id=it.id, author=it.author, body=it.body, by_agent=it.by_agent, at=rfc3339(it.at)
            )
            for it in comments.on(connection, task_id)
        ),
        created_at=rfc3339(row.created_at),
        check=row.check_command or None,
        may_change=row.may_change,
        untrusted=ignored(
            row.check_command, row.may_change, row.contract.verification, row.trusted_fields
        ),
    )


def create(connection: Connection, request: pb.CreateTaskRequest) -> int:
    initiative_id = request.initiative
    if not request.HasField("initiative"):
        initiative_id = initiatives.inbox(
            connection, projects.named(connection, request.project).key
        )
    existing = filing.lock_tasks(
        connection, initiative_id, request.edit.repository or request.checkout
    )
    request.edit.ClearField("task")
    request.edit.key = request.edit.key or free_key(request.edit.title, existing.tasks)
    filed = file_edits(existing, [_edit(connection, request.edit)])
    [added] = filing.store(
        connection,
        initiative_id,
        existing,
        filed,
        request.writer.name,
        by_agent=request.writer.agent,
    )
    assert added.id
    filing.set_parent(connection, added.id, request.parent)
    return added.id


def update(connection: Connection, request: pb.UpdateTaskRequest) -> int:
    edit = _edit(connection, request.edit)
    if edit.task_id is None:
        raise BadInput("Say which Task to update.")
    if request.HasField("initiative"):
        filing.move(connection, edit.task_id, request.initiative, request.checkout)
    task = tasks.get(connection, edit.task_id)
    existing = filing.lock_tasks(connection, task.initiative_id)
    filed = file_edits(existing, [edit])
    if filed[0].change == Change.KEPT:
        if issue := existing.tasks[task.key].follows:
            raise BadInput(
                f"{task.identifier} follows the issue {issue}, so change it there: {task.issue_url}"
            )
        if task.state == TaskState.DROPPED:
            raise BadInput(f"{task.identifier} was dropped. To try it again, file a new Task.")
        running = task.state == TaskState.RUNNING
        raise BadInput(
            f"{task.identifier} has started, so only its labels and priority can change."
            + (" To redirect its Worker, use: opsee foreman steer" if running else "")
        )
    filing.store(
        connection,
        task.initiative_id,
        existing,
        filed,
        request.writer.name,
        by_agent=request.writer.agent,
    )
    if request.HasField("parent"):
        filing.set_parent(connection, task.id, request.parent)
    return edit.task_id


def file_tasks(connection: Connection, request: pb.FileTasksRequest) -> runs_pb2.Submission:
    initiative = initiatives.get(connection, request.initiative)
    if request.HasField("plan") and request.edits:
        raise BadInput("Give a plan or a list of Tasks, not both.")
    if not (request.HasField("plan") or request.edits):
        raise BadInput("The list of Tasks is empty.")
    if initiative.inbox:
        raise BadInput(f"Initiative {initiative.id} is an Inbox. File Tasks in a real Initiative.")
    checkout = None if request.dry_run else request.checkout
    existing = filing.lock_tasks(connection, initiative.id, checkout)
    doubts: list[str] = []
    plan_format = None
    if request.HasField("plan"):
        plan = plan_in(request.plan, existing.names)
        plan_format = plan.format
        filed = file_plan(existing, plan, reconcile=request.reconcile)
        doubts += plan.doubts[:MAX_WARNINGS]
        if plan.idea and plan.idea != initiative.idea:
            doubts.append(
                "The plan's core idea is not stored. To replace the Initiative's: "
                f"opsee initiative edit {initiative.id} --core-idea-file FILE"
            )
    else:
        edits = [_edit(connection, edit) for edit in request.edits]
        filed = file_edits(existing, edits, reconcile=request.reconcile)
    if not request.dry_run:
        filed = filing.store(
            connection,
            initiative.id,
            existing,
            filed,
            request.writer.name,
            by_agent=request.writer.agent,
        )
    if request.writer.agent and any(it.task.check or it.task.may_change for it in filed):
        doubts.append(
            "A check or may_change that an agent wrote has no effect until a person gives it too: "
            f"opsee initiative export {initiative.id} > plan.md, read that, and then run: "
            "opsee foreman submit plan.md"
        )
    return runs_pb2.Submission(
        initiative=initiative.id,
        title=initiative.title,
        dry_run=request.dry_run,
        format=plan_format,
        tasks=(
            runs_pb2.SubmittedTask(
                id=identifier(it.id, existing.project) if it.id else None,
                key=it.task.key,
                title=it.task.title,
                change=Change.REOPENED if it.retried else it.change,
                after=sorted(it.task.after),
                priority=it.task.priority.name.lower(),
            )
            for it in filed
        ),
        warnings=[*doubts, *filter(None, map(_warning, filed))],
    )


def _warning(it: FiledTask) -> str | None:
    name = f'Task "{it.task.key}"'
    if it.change in (Change.DONE, Change.ABANDONED):
        return None
    if it.change == Change.TICKED:
        return about_ticked(it.task.key, it.id)
    if it.change == Change.KEPT:
        return f"{name} has started, was dropped or mirrors an issue, so it is left as it is."
    if it.change == Change.LEFT_OUT:
        return f"{name} is left out, so it goes to the project's Inbox and does not run."
    if refusal := it.task.contract.refusal():
        return f"{name} cannot run: {refusal.reason}"
    return None if it.task.ready else f"{name} will not run until it is labelled ready-for-agent."


def _edit(connection: Connection, message: pb.TaskEdit) -> Edit:
    given = {field.name: value for field, value in message.ListFields()}
    labels, after = (
        ListEdit(it.replace, list(it.add), list(it.remove))
        for it in (message.labels, message.after)
    )
    return Edit(
        task_id=tasks.named(connection, message.task).id if "task" in given else None,
        key=given.get("key"),
        title=given.get("title"),
        description=given.get("description"),
        sections=dict(message.sections),
        priority=given.get("priority"),
        repo=given.get("repository"),
        base=given.get("base"),
        labels=labels,
        after=after,
        check=given.get("check"),
        may_change=given.get("may_change"),
    )
