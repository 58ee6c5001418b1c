"""The plain stack: a paho callback, a pydantic model, river's scaler and perceptron, two metrics.

It stores nothing. Usage: plain.py BROKER_PORT HTTP_PORT
"""

import sys
from collections import defaultdict

from paho.mqtt.client import CallbackAPIVersion, Client
from prometheus_client import Counter, Gauge, start_http_server
from pydantic import BaseModel, TypeAdapter
from river import linear_model, preprocessing


class Reading(BaseModel):
    ts: float
    temperature: float
    vibration: float


array = TypeAdapter(list[Reading])
scalers = defaultdict(preprocessing.StandardScaler)
perceptron = linear_model.Perceptron()
counter = Counter("monitor_readings", "Readings scored")
gauge = Gauge("monitor_alarm", "Whether the last reading was an alarm", ["machine"])


def on_message(_client, _data, message):
    machine, payload = message.topic.rpartition("/")[2], message.payload
    many = payload.startswith(b"[")
    readings = array.validate_json(payload) if many else [Reading.model_validate_json(payload)]
    scaler = scalers[machine]
    for reading in readings:
        x = {"temperature": reading.temperature, "vibration": reading.vibration}
        scaler.learn_one(x)
        alarm = perceptron.predict_one(scaler.transform_one(x))
    gauge.labels(machine).set(alarm)
    counter.inc(len(readings))


if __name__ == "__main__":
    client = Client(CallbackAPIVersion.VERSION2, "plain", clean_session=False)
    client.on_connect = lambda *_: client.subscribe("monitor/reading/+", qos=1)
    client.on_message = on_message
    client.connect("127.0.0.1", int(sys.argv[1]))
    start_http_server(int(sys.argv[2]), "127.0.0.1")
    client.loop_forever()
