// The plain stack's arithmetic, for the flow's one function node.
const CHANNELS = ["temperature", "vibration"];
const weights = [0, 0];
const bias = 0;
const machines = new Map();
let readings = 0;

function score(topic, payload) {
  const name = topic.slice(topic.lastIndexOf("/") + 1);
  let machine = machines.get(name);
  if (!machine) machines.set(name, (machine = { n: 0, mean: [0, 0], m2: [0, 0], score: 0 }));
  for (const reading of Array.isArray(payload) ? payload : [payload]) {
    machine.n += 1;
    machine.score = bias;
    for (let i = 0; i < CHANNELS.length; i++) {
      const value = reading[CHANNELS[i]];
      const step = value - machine.mean[i];
      machine.mean[i] += step / machine.n;
      machine.m2[i] += step * (value - machine.mean[i]);
      const spread = Math.sqrt(machine.m2[i] / machine.n);
      machine.score += spread ? (weights[i] * (value - machine.mean[i])) / spread : 0;
    }
    readings += 1;
  }
  return machine.score;
}

module.exports = {
  uiHost: "127.0.0.1",
  httpAdminRoot: false,
  credentialSecret: false,
  telemetry: { enabled: false },
  functionGlobalContext: { score, readings: () => readings },
};
