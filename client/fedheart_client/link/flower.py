"""Flower's Fleet API client, on our route. This uses Flower's internal modules."""

import contextlib
import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar
from uuid import uuid4

from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Error, Message
from flwr.common.constant import ErrorCode
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2 as fleet
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import PullObjectRequest, PushObjectRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fedheart.core.errors import FedheartError
from fedheart.federation.transport import HEARTBEAT_INTERVAL_S, LONG_POLL_S
from fedheart.federation.transport.chunks import ChunkedMessage, IncomingMessage
from fedheart_client.link.route import SHORT_TIMEOUT_S, RefusedError, Route, UnreachableError

T = TypeVar("T")

# Makes a request, as often as it takes to get an answer.
Persist = Callable[[Callable[[], T]], T]


class NotEnrolledError(FedheartError):
    """The server does not know this site's key."""


def failure(request: Message) -> Message:
    """A reply that says only that there is none."""
    return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION), reply_to=request)


class _Client(FleetHttpClient):
    def __init__(self, route: Route, key: ec.EllipticCurvePrivateKey) -> None:
        # Flower's own constructor takes its proxy from the environment, and follows redirects.
        self._base_url = route.url
        self._client = route.http
        self._interceptors = (NodeAuthHttpInterceptor(key, key.public_key()),)
        self._retry_invoker = None

    def ActivateNode(self, request: fleet.ActivateNodeRequest) -> fleet.ActivateNodeResponse:
        """Keep-alive reaches only as far as a proxy, which may have lost the server."""
        return self._unary_unary(
            path="/v1/fleet/activate-node",
            rpc_method="/flwr.proto.Fleet/ActivateNode",
            request=request,
            response_type=fleet.ActivateNodeResponse,
            timeout=SHORT_TIMEOUT_S,
        )

    def PullMessages(self, request: fleet.PullMessagesRequest) -> fleet.PullMessagesResponse:
        """Give up soon after the server should have answered: a proxy may have lost us."""
        return self._unary_unary(
            path="/v1/fleet/pull-messages",
            rpc_method="/flwr.proto.Fleet/PullMessages",
            request=request,
            response_type=fleet.PullMessagesResponse,
            timeout=LONG_POLL_S + SHORT_TIMEOUT_S,
        )


class Connection:
    """A site's calls to the server. They can be made from several threads."""

    def __init__(self, route: Route, key: ec.EllipticCurvePrivateKey) -> None:
        logging.getLogger("flwr").handlers.clear()
        logging.getLogger("flwr").setLevel(logging.WARNING)
        self.client = _Client(route, key)
        self.node = Node()
        self._route = route
        self._public_key = public_key_to_bytes(key.public_key())

    def activate(self) -> None:
        """Learn our node's number, which is new each time the server starts."""
        request = fleet.ActivateNodeRequest(
            public_key=self._public_key, heartbeat_interval=HEARTBEAT_INTERVAL_S
        )
        try:
            with self._route.explained():
                self.node = Node(node_id=self.client.ActivateNode(request).node_id)
        except RefusedError as error:
            if error.code == "not-enrolled":
                raise NotEnrolledError(
                    "The server does not accept this site's key: it has been revoked. Ask the "
                    "coordinator for a new invitation, and run `fedheart site join` with it."
                ) from None
            raise UnreachableError(
                "connection",
                "The server refused this site's signature, which holds the time. This machine's "
                "clock must be at most 5 s ahead of the server's, and 300 s behind: turn on NTP.",
            ) from None

    def heartbeat(self) -> None:
        self._call(
            lambda: self.client.SendNodeHeartbeat(
                SendNodeHeartbeatRequest(node=self.node, heartbeat_interval=HEARTBEAT_INTERVAL_S)
            )
        )

    def leave(self) -> None:
        """Say that we are going, if that can be done at once."""
        self._route.http.timeout = 2
        with contextlib.suppress(UnreachableError, RefusedError), self._route.explained():
            self.client.DeactivateNode(fleet.DeactivateNodeRequest(node_id=self.node.node_id))

    def receive(self, persist: Persist) -> Message | None:
        """Wait a while for a request."""
        answer = persist(self._pull_message)
        if not answer.messages_list:
            return None
        envelope = message_from_proto(answer.messages_list[0])
        arrival = IncomingMessage(envelope, answer.message_object_trees[0])
        for part_id in list(arrival.missing):
            arrival.add(part_id, persist(partial(self._pull_part, part_id)))
        return arrival.unpack()

    def send(self, reply: ChunkedMessage, persist: Persist) -> None:
        reply.envelope.metadata.__dict__["_message_id"] = str(uuid4())
        for part_id in persist(partial(self._push_message, reply)):
            persist(partial(self._push_part, part_id, reply.parts[part_id].deflate()))

    def _pull_message(self) -> fleet.PullMessagesResponse:
        return self._call(
            lambda: self.client.PullMessages(fleet.PullMessagesRequest(node=self.node))
        )

    def _pull_part(self, part_id: str) -> bytes:
        return self._call(
            lambda: self.client.PullObject(PullObjectRequest(node=self.node, object_id=part_id))
        ).object_content

    def _push_message(self, reply: ChunkedMessage) -> list[str]:
        answer = self._call(
            lambda: self.client.PushMessages(
                fleet.PushMessagesRequest(
                    node=self.node,
                    messages_list=[message_to_proto(reply.envelope)],
                    message_object_trees=[reply.tree],
                )
            )
        )
        return [part_id for part_id in answer.objects_to_push if part_id in reply.parts]

    def _push_part(self, part_id: str, content: bytes) -> None:
        self._call(
            lambda: self.client.PushObject(
                PushObjectRequest(node=self.node, object_id=part_id, object_content=content)
            )
        )

    def _call(self, request: Callable[[], T]) -> T:
        if self.node.node_id:
            try:
                with self._route.explained():
                    return request()
            except RefusedError as error:
                if error.code not in ("signature", "not-enrolled"):
                    raise
        self.activate()
        with self._route.explained():
            return request()
