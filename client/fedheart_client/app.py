"""The ClientApp. It serves the site in `site-dir`, and never lets an exception out."""

import errno
import logging
import sys
from pathlib import Path

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode

from fedheart.core.errors import FedheartError
from fedheart.federation.protocol import wire
from fedheart.federation.protocol.codec import Malformed, NotFinite
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.protocol.messages import Summed, Trained
from fedheart_client import opt_out
from fedheart_client.gate import Gate
from fedheart_client.home import SiteHome
from fedheart_client.studies import Studies
from fedheart_client.work.records import working

log = logging.getLogger(__name__)

app = ClientApp()

_last_refusals: dict[Path, str] = {}


@app.query("check")
@app.train()
@app.evaluate()
def respond(message: Message, context: Context) -> Message:
    gate = Gate(Path(str(context.node_config["site-dir"])))
    try:
        try:
            content = _respond(gate, message)
        except Exception as error:
            content = gate.decline(_code_for(error, gate.site))
    except Exception:
        log.exception("Nothing was sent, because the audit log cannot be written.")
        return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION), reply_to=message)
    return Message(content, reply_to=message)


def _respond(gate: Gate, message: Message) -> RecordDict:
    request, payload = wire.unpack(wire.REQUEST, message.content)
    gate.request, study, site = request, request.study, gate.site
    settings = SiteHome(site).settings()
    policy = settings.policy
    gate.dataset = name = policy.choose_dataset(
        settings.datasets, study.task, study.federation.dataset
    )
    policy.require_protections(study)
    Studies(site).require_approval(study, name, policy)

    # Only an approved study is worth the seconds that torch takes to load.
    from fedheart_client.work.answering import Setting, answer

    with working(site):
        opt_outs, device = opt_out.enforce(site), settings.compute.device
        setting = Setting(
            site,
            request.ticket.run,
            study,
            name,
            settings.datasets[name],
            opt_outs,
            device,
            policy.max_memory_gb,
        )
        reply, update = answer(setting, policy, request, payload)
    content = gate.release(reply, update, policy)
    _last_refusals.pop(site, None)
    if update:
        stage, number = request.ticket.stage + 1, request.ticket.round + 1
        log.info("Study %r: trained round %d of stage %d.", study.name, number, stage)
    elif not (isinstance(reply, Summed) or (isinstance(reply, Trained) and reply.advert)):
        log.info("Study %r: answered a %s request.", study.name, request.ticket.step)
    return content


def _code_for(error: Exception, site: Path) -> Code:
    """Log the detail here, and choose the code that leaves in its place."""
    if isinstance(error, Refusal):
        if error.code is not Code.NEEDS_MODEL and _last_refusals.get(site) != str(error):
            log.warning("%s (%s)", error, error.code)
            _last_refusals[site] = str(error)
        return error.code
    if answering := sys.modules.get("fedheart_client.work.answering"):
        answering.forget(site)
    if isinstance(error, Malformed):
        code = Code.UNREADABLE_REQUEST
    elif isinstance(error, NotFinite):
        code = Code.DIVERGED
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        code = Code.DISK_FULL
    elif _is_out_of_memory(error):
        code = Code.OUT_OF_MEMORY
    else:
        code = Code.SITE_ERROR
    trace = None if isinstance(error, FedheartError) else error
    log.error("Sent the code %r in place of this: %s", code.value, error, exc_info=trace)
    return code


def _is_out_of_memory(error: Exception) -> bool:
    """On a CPU, torch raises a plain RuntimeError."""
    phrases = ("out of memory", "can't allocate memory")
    return isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases)
