"""A Flower app with stock `FedAvg`. It is spared the usual round of evaluation."""

import work
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

server = ServerApp()
client = ClientApp()


@server.main()
def coordinate(grid: Grid, context: Context) -> None:
    def keep(rounds_done: int, arrays: ArrayRecord) -> None:
        if job.get("scored"):
            work.keep_global(arrays.to_torch_state_dict(), rounds_done)

    job = work.job()
    first = ArrayRecord(work.task().network(job).state_dict())
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=3, min_available_nodes=3)
    strategy.start(grid, first, num_rounds=job["rounds"], evaluate_fn=keep)


@client.train()
def train(message: Message, context: Context) -> Message:
    job, task = work.job(), work.task()
    network = task.network(job)
    network.load_state_dict(message.content["arrays"].to_torch_state_dict())
    examples = task.Trainer(network, job).train(int(message.content["config"]["server-round"]) - 1)
    metrics = MetricRecord({"num-examples": examples})
    content = RecordDict({"arrays": ArrayRecord(network.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)
