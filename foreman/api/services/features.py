"""Feature runs: each request checked, and carried out in one transaction."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, get_args

from grpc import ServicerContext
from pydantic import ValidationError
from sqlalchemy import Connection

from foreman.api import warnings
from foreman.api.auth import who
from foreman.api.generated import features_pb2 as pb
from foreman.api.generated.features_pb2_grpc import FeaturesServicer
from foreman.api.generated.runs_pb2 import SubmitRequest
from foreman.api.terms import models_from, overlaid, terms_from
from foreman.errors import BadInput
from foreman.features import approvals, commands, continuation, orchestrator, requests, traces
from foreman.features import records as features
from foreman.features.export import run_json, status
from foreman.features.state import Feature, Mode
from foreman.fleet import accounts
from foreman.model.repository import RepositoryUrl, parse_repository
from foreman.model.scheduling.choice import Models
from foreman.model.scheduling.pins import ANYWHERE, why_all_unseen
from foreman.model.scheduling.wait_reasons import Demand
from foreman.model.turn import describe_invalid
from foreman.plane import ControlPlane
from foreman.queue import breakers, runs
from foreman.queue.controls import MAX_MESSAGE_CHARS
from foreman.text import suggest
from foreman.tracker import initiatives

_OPTIONS = ("mode", "pr_mode", "max_parallel_slices", "max_retries", "review_tier", "external_ref")
_SOURCES = ("human", "external-driver", "override")


class Features(FeaturesServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane

    def StartFeature(self, request: pb.StartFeatureRequest, _: object) -> pb.FeatureDocument:
        text = _text(request.request, "request") if request.request or not request.task else ""
        with self._writing() as connection:
            task = requests.find(connection, _text(request.task, "Task")) if request.task else None
            name = commands.name_for(
                connection, request.options.run_id, task.title if task else text
            )
            feature = Feature(name=name, request=text, base_ref=request.base.strip() or None)
            url = request.repository
            if task:
                requests.take(connection, feature, task)
                url = url or requests.repository_of(task)
            return _start(connection, feature, parse_repository(url), request.options)

    def ContinueFeature(self, request: pb.ContinueFeatureRequest, _: object) -> pb.FeatureDocument:
        summary = _text(request.message, "message") if request.message else ""
        with self._writing() as connection:
            parent_id = features.id_of(connection, request.parent)
            parent = orchestrator.read(connection, parent_id)[1]
            name = commands.child_name(connection, request.options.run_id, parent.name)
            proposed = features.proposed_head(connection, parent_id) if parent.is_proposed else None
            child = continuation.child_of(parent, name, request.review, summary, proposed)
            url = initiatives.get(connection, parent_id).repository_url
            assert url, "a feature run is started with a repository"
            repository = parse_repository(url)
            if preferred := runs.get(connection, parent_id).preference:
                request.options.account = request.options.account or preferred.name
            options = pb.FeatureOptions(**features.budgets_of(connection, parent_id))
            options.MergeFrom(request.options)
            return _start(
                connection, child, repository, options, runs.get(connection, parent_id).models
            )

    def AnswerFeature(
        self, request: pb.AnswerFeatureRequest, context: ServicerContext
    ) -> pb.FeatureDocument:
        source = _one_of(request.source or "external-driver", _SOURCES)
        with self._writing() as connection:
            run_id = features.id_of(connection, request.run_id)
            with orchestrator.changing(connection, run_id) as feature:
                approvals.answer(
                    feature,
                    request.gate,
                    request.answer,
                    source=source,
                    note=_text(request.message, "message") if request.message else "",
                    by=who(context, request.by) or None,
                    seen=request.hash,
                )
            return _reply(status.status(connection, run_id))

    def RecoverFeature(self, request: pb.FeatureRequest, _: object) -> pb.FeatureDocument:
        reason = _text(request.message, "reason") if request.message else ""
        with self._writing() as connection:
            run_id = features.id_of(connection, request.run_id)
            commands.recover(connection, run_id, reason)
            return _reply(status.status(connection, run_id))

    def SteerFeature(
        self, request: pb.FeatureRequest, context: ServicerContext
    ) -> pb.FeatureDocument:
        text, by = _text(request.message, "message"), who(context, request.by) or "A person"
        with self._writing() as connection:
            run_id = features.id_of(connection, request.run_id)
            queued = run_json.pointer(commands.steer(connection, run_id, text, by))
        return _reply({"ok": True, "run_id": request.run_id, "steering": queued})

    def CancelFeature(
        self, request: pb.FeatureRequest, context: ServicerContext
    ) -> pb.FeatureDocument:
        with self._writing() as connection:
            run_id = features.id_of(connection, request.run_id)
            by = who(context, request.by) or "A person"
            return _reply(commands.cancel(connection, run_id, by))

    def ResumeFeature(self, request: pb.FeatureRequest, _: object) -> pb.FeatureDocument:
        trace = _trace(request.trace)
        mode = _one_of(request.mode, get_args(Mode)) if request.mode else None
        with self._writing() as connection:
            run_id = features.id_of(connection, request.run_id)
            feature = commands.check_resumable(connection, run_id, even_at_work=request.force)
            if not request.dry_run:
                commands.resume(connection, run_id, trace, mode)
        return _reply(run_json.resume_payload(feature) | {"dry_run": request.dry_run})

    def CleanUpFeature(self, request: pb.FeatureRequest, _: object) -> pb.FeatureDocument:
        with self._writing() as connection:
            run_id = features.id_of(connection, request.run_id)
            how = {"force": request.force, "dry_run": request.dry_run}
            return _reply(commands.clean_up(connection, run_id, **how))

    def ListFeatures(self, request: pb.FeatureRequest, _: object) -> pb.FeatureDocument:
        with self._plane.database.transaction() as connection:
            run_ids = features.names(connection).values()
            return _reply([status.status(connection, run_id) for run_id in run_ids])

    def GetFeature(self, request: pb.FeatureRequest, _: object) -> pb.FeatureDocument:
        with self._plane.database.transaction() as connection:
            return _reply(status.status(connection, features.id_of(connection, request.run_id)))

    def GetFeatureFiles(self, request: pb.FeatureRequest, _: object) -> pb.FeatureDocument:
        with self._plane.database.transaction() as connection:
            return _reply(status.directory(connection, features.id_of(connection, request.run_id)))

    def GetFeatureCost(self, request: pb.FeatureRequest, _: object) -> pb.FeatureDocument:
        with self._plane.database.transaction() as connection:
            run_id = features.id_of(connection, request.run_id)
            return _reply(status.cost_report(connection, run_id))

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self._plane.database.transaction() as connection:
            yield connection
        self._plane.ask_for_tick()


def _start(
    connection: Connection,
    feature: Feature,
    repository: RepositoryUrl,
    options: pb.FeatureOptions,
    models: Models | None = None,
) -> pb.FeatureDocument:
    given = {field.name: value for field, value in options.ListFields() if field.name in _OPTIONS}
    given |= {name: _text(it, name) for name, it in given.items() if isinstance(it, str)}
    try:
        feature = Feature(**feature.model_dump() | given, files=feature.files)
    except ValidationError as error:
        raise BadInput(describe_invalid(error)) from None
    account = accounts.by_name(connection, options.account) if options.account else None
    run_id = commands.start(connection, feature, repository, _trace(options.trace))
    budgets = SubmitRequest(budget=options.budget_usd, budget_tokens=options.budget_tokens)
    terms = terms_from(budgets) | {"account_id": account.id if account else None}
    terms["models"] = overlaid(models or {}, models_from(connection, options.models))
    breakers.set_terms(connection, run_id, terms)
    run, statuses = runs.get(connection, run_id), accounts.statuses(connection)
    if unseen := why_all_unseen([ANYWHERE], run.preference, statuses, run.budgeted):
        raise BadInput(f"Nothing was started, as no Account can serve it. {unseen}")
    demand = Demand(preference=run.preference, budgeted=run.budgeted)
    doubts = warnings.about_feature(demand, statuses)
    return _reply(status.status(connection, run_id) | {"warnings": list(doubts)})


def _text(written: str, what: str) -> str:
    if not 0 < len(written.strip()) <= MAX_MESSAGE_CHARS or "\0" in written:
        raise BadInput(f"The {what} must be text of 1 to {MAX_MESSAGE_CHARS:,} characters.")
    return written.strip()


def _one_of(word: str, known: Collection[str]) -> Any:
    if word not in known:
        raise BadInput(f'"{word}" is not known. {suggest(word, known)}')
    return word


def _trace(given: pb.FeatureTrace) -> dict[str, str]:
    return traces.variables(given.traceparent, given.tracestate, given.parent_span_id)


def _reply(document: Any) -> pb.FeatureDocument:
    return pb.FeatureDocument(json=json.dumps(document))
