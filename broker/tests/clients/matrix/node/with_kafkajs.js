// kafkajs in the matrix. docs/clients.md has the contract.

const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");
const { CompressionTypes, ConfigResourceTypes, Kafka, Partitioners, logLevel } = require("kafkajs");

const SETTING = "retention.ms";
const CODECS = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };

function kafka({ server, mechanism, user, password, authority }) {
  const login = mechanism && {
    ssl: { ca: readFileSync(authority) },
    sasl: { mechanism, username: user, password },
  };
  const logCreator = () => (entry) => console.error(entry.log);
  return new Kafka({ brokers: [server], logLevel: logLevel.WARN, logCreator, ...login });
}

async function connected(client, act) {
  await client.connect();
  try {
    return await act(client);
  } finally {
    await client.disconnect();
  }
}

function withProducer(request, act) {
  const settings = { idempotent: true, maxInFlightRequests: 1, transactionalId: request.transaction };
  return connected(kafka(request).producer({ ...settings, createPartitioner: Partitioners.DefaultPartitioner }), act);
}

function send(sender, topic, records, codec) {
  const messages = records.map(({ partition, key, value }) => ({ partition, key, value, headers: { topic } }));
  return sender.send({ topic, messages, compression: CODECS[codec] });
}

function parse(item) {
  const [partition, key, value] = item.split(":");
  return { partition: Number(partition), key, value: value === "NULL" ? null : value };
}

function show({ partition, offset, timestamp, headers, key, value }) {
  const pairs = Object.entries(headers).map((pair) => pair.join("="));
  return [partition, offset, timestamp, pairs, key, value ?? "NULL"].join(":");
}

// Gives `act` the consumer, the records, and the offset to go on from in each partition.
function withRecords(request, act) {
  const readUncommitted = request.isolation !== "read_committed";
  const settings = { groupId: request.group, readUncommitted, maxWaitTimeInMs: 100 };
  return connected(kafka(request).consumer(settings), async (consumer) => {
    const [records, next] = [[], new Map()];
    await consumer.subscribe({ topic: request.topic, fromBeginning: true });
    await new Promise((resolve, reject) => {
      const eachMessage = async ({ partition, message }) => {
        next.set(partition, { partition, offset: String(Number(message.offset) + 1) });
        if (records.push({ ...message, partition }) === Number(request.count)) resolve();
      };
      consumer.on(consumer.events.CRASH, ({ payload }) => reject(payload.error));
      consumer.run({ autoCommit: false, eachMessage }).catch(reject);
    });
    return act(consumer, records, [...next.values()]);
  });
}

const administer = (act) => (request) => connected(kafka(request).admin(), (admin) => act(admin, request));

const verbs = {
  version: () => [require("kafkajs/package.json").version],

  produce: (request) =>
    withProducer(request, async (producer) => {
      for (const [ending, ...items] of request.runs.split(";").map((run) => run.split(","))) {
        const sender = ending ? await producer.transaction() : producer;
        await send(sender, request.topic, items.map(parse), request.codec);
        if (ending) await sender[ending]();
      }
    }),

  consume: (request) =>
    withRecords(request, async (consumer, records, offsets) => {
      await consumer.commitOffsets(offsets.map((offset) => ({ ...offset, topic: request.topic })));
      return records.map(show);
    }),

  copy: (request) =>
    withRecords(request, (_, records, partitions) =>
      withProducer(request, async (producer) => {
        const transaction = await producer.transaction();
        await send(transaction, request.target, records, "none");
        const topics = [{ topic: request.topic, partitions }];
        await transaction.sendOffsets({ consumerGroupId: request.group, topics });
        await transaction.commit();
      }),
    ),

  create: administer(async (admin, { topic, partitions, retention }) => {
    const configEntries = [{ name: SETTING, value: retention }];
    const topics = [{ topic, numPartitions: Number(partitions), replicationFactor: 1, configEntries }];
    if (!(await admin.createTopics({ topics, waitForLeaders: false }))) throw new Error("the topic exists");
  }),

  grow: administer(async (admin, { topic, partitions }) => {
    await admin.createPartitions({ topicPartitions: [{ topic, count: Number(partitions) }] });
  }),

  configure: administer(async (admin, { topic, retention }) => {
    const configEntries = [{ name: SETTING, value: retention }];
    await admin.alterConfigs({ resources: [{ type: ConfigResourceTypes.TOPIC, name: topic, configEntries }] });
  }),

  describe: administer(async (admin, { topic }) => {
    const { topics } = await admin.fetchTopicMetadata({ topics: [topic] });
    const wanted = { type: ConfigResourceTypes.TOPIC, name: topic, configNames: [SETTING] };
    const { resources } = await admin.describeConfigs({ resources: [wanted] });
    return [topics[0].partitions.length, ...resources[0].configEntries.map((entry) => entry.configValue)];
  }),

  list: administer((admin) => admin.listTopics()),

  delete: administer((admin, { topic }) => admin.deleteTopics({ topics: [topic] })),
};

async function main() {
  for await (const line of createInterface({ input: process.stdin })) {
    const request = Object.fromEntries(line.split("\t").map((field) => field.split(/=(.*)/, 2)));
    try {
      console.log(["ok", ...((await verbs[request.verb](request)) ?? [])].join("\t"));
    } catch (error) {
      console.log(`error\t${String(error).replace(/\s+/g, " ")}`);
    }
  }
}

main();
