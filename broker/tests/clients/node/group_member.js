// A group member that prints what it gains, gives up and reads, until SIGTERM.
// Arguments: bootstrap servers, topic, group.

const { Kafka, logLevel } = require("kafkajs");

function report(verb, what) {
  const micros = Math.round((performance.timeOrigin + performance.now()) * 1000);
  console.log(`${micros} ${verb} ${what}`);
}

async function main(servers, topic, groupId) {
  const logCreator = () => (entry) => console.error(entry.log);
  const kafka = new Kafka({ brokers: servers.split(","), logLevel: logLevel.WARN, logCreator });
  const consumer = kafka.consumer({ groupId, heartbeatInterval: 100, maxWaitTimeInMs: 100 });

  let owned = [];
  const own = (partitions) => {
    owned.forEach((partition) => report("yields", `${topic}-${partition}`));
    owned = partitions;
    owned.forEach((partition) => report("gains", `${topic}-${partition}`));
  };
  consumer.on(consumer.events.REBALANCING, () => own([]));
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => own(payload.memberAssignment[topic] ?? []));
  process.once("SIGTERM", () => {
    own([]);
    consumer.disconnect();
  });

  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({ eachMessage: async ({ message }) => report("reads", message.value) });
}

main(...process.argv.slice(2));
