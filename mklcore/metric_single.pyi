from mklcore.metric import MetricSum as MetricSum
