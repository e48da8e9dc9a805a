"""Turn tensor2tensor's data into a dataset, and its Transformer into a run.

--t2t_data_dir becomes --data_dir, and --t2t_train_dir becomes --output_dir. Either can be imported alone.
The originals are only read. To train on, give the imported run as --warm_start_from.
"""

from app.config.general import LocationOptions
from app.config.settings import Settings
from app.importing.t2t.folders import DATA_FLAGS, ImportOptions

SECTIONS = (ImportOptions, LocationOptions)
BORROWED = DATA_FLAGS


def run(settings: Settings) -> None:
    from app.importing.t2t.importing import import_all

    given = {name: value for name, value in settings.given.items() if name in DATA_FLAGS}
    print(*import_all(settings.section(ImportOptions), settings.section(LocationOptions), given), sep="\n")
