"""A FLARE site's training script, on its Client API."""

import nvflare.client as flare
import work

flare.init()
job, task = work.job(), work.task()
network = task.network(job)
trainer = task.Trainer(network, job)
while flare.is_running():
    received = flare.receive()
    network.load_state_dict(received.params)
    if work.site() == "site-1":
        work.keep_global(network.state_dict(), received.current_round)
    steps = trainer.train(received.current_round)
    flare.send(flare.FLModel(params=network.state_dict(), meta={"NUM_STEPS_CURRENT_ROUND": steps}))
