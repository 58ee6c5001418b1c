"""How to reach the MQTT broker."""

from monitor.settings.section import Section


class Broker(Section):
    url: str = "mqtt://127.0.0.1:1883"
