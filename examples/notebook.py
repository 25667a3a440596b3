"""A study in Python, beside a Ray and an MLflow run of your own: python examples/notebook.py IMAGES"""

import sys
from pathlib import Path

from local_ray import local_ray

from study import Model, Study, export_model

images, file = sys.argv[1], Path(__file__).with_name("mixup_study.yaml")

with local_ray():
    import mlflow
    import ray

    mlflow.set_tracking_uri(f"sqlite:///{Path('mine.db').absolute()}")
    with mlflow.start_run(run_name="my analysis") as mine:
        kept = ray.put("my object")

        results = Study.load(file, data=images, overrides={"repeats": 2}).run(quiet=True)
        print(results.summary[["alpha", "n", "test_accuracy_mean", "test_accuracy_sd"]])
        export_model(results, "model")

        # The study ran in processes of its own: your Ray and your run are as you left them.
        assert ray.get(kept) == "my object"
        assert mlflow.active_run().info.run_id == mine.info.run_id
        mlflow.log_metric("trials", len(results.trials))

predictions = Model.load("model").predict(images)
print(predictions.table.head().to_string())
