"""What users do. A story has a beginning and an ending, which may come a round later."""

from campaign.stories.answers import Asker, RealAgent
from campaign.stories.jobs import BriefJob, GpuJob, LongJob
from campaign.stories.patches import Patch
from campaign.stories.readers import Reader
from campaign.stories.sweeps import Sweep
from campaign.stories.workers import Lander, LongWorker, QueuedWorkers

WEIGHTS = {
    LongJob: 6,
    BriefJob: 4,
    GpuJob: 2,
    Patch: 8,
    Sweep: 5,
    LongWorker: 7,
    Lander: 6,
    QueuedWorkers: 2,
    Asker: 2,
    RealAgent: 0.5,
    Reader: 3,
}
