#!/bin/sh
# Makes each secret that is missing, readable only by the service that needs it.
set -eu
cd "${1:-/secrets}"
umask 077

own() {
    if [ "$(id -u)" = 0 ]; then chown "$2" "$1"; fi
}

secret() {
    [ -s "$1" ] || head -c 24 /dev/urandom | base64 | tr -d '/+\n' >"$1"
    own "$1" "$2"
}

secret token 10001
secret grafana 472
secret monitor 10001
secret rabbitmq 10001
secret postgres 10001
secret simulator 10002
secret sensor 1883
secret operator 1883

rm -f mosquitto-passwords
for user in monitor simulator sensor operator; do
    printf '%s:%s\n' "$user" "$(cat "$user")"
done >mosquitto-passwords
mosquitto_passwd -U mosquitto-passwords
own mosquitto-passwords 1883:1883

cat <<'TEXT'
Console  http://127.0.0.1:8000   token:                docker compose exec monitor cat /secrets/token
Grafana  http://127.0.0.1:3000   user admin, password: docker compose exec grafana cat /secrets/grafana
MQTT     127.0.0.1:1883          user sensor:          docker compose exec mosquitto cat /secrets/sensor
                                 user operator:        docker compose exec mosquitto cat /secrets/operator
TEXT
