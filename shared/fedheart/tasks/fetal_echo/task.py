"""The record of the `fetal-echo` task."""

from fedheart.tasks import Task
from fedheart.tasks.fetal_echo import recipes
from fedheart.tasks.fetal_echo.anatomy import STRUCTURES
from fedheart.tasks.fetal_echo.clinic import CLINIC

TASK = Task(
    title="Fetal echocardiography in two views",
    structures=STRUCTURES,
    diagnoses=("normal", "abnormal"),
    recipes={"quick": recipes.quick, "standard": recipes.standard, "paper": recipes.paper},
    view="fedheart.tasks.fetal_echo.view:EchoView",
    networks={
        "unet": "fedheart.networks.unet:UNet",
        "vnet": "fedheart.networks.vnet:VNet",
        "linear": "fedheart.networks.linear:linear",
    },
    objectives={
        "segmentation": "fedheart.training.segmentation:Segmentation",
        "classification": "fedheart.training.classification:Classification",
    },
    clinic=CLINIC,
    phantoms="fedheart.tasks.fetal_echo.phantoms.hospitals:write_hospital",
    demo={"recipe": "quick", "rounds": 30},
    demo_patients=60,
)
