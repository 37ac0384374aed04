package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

var forever = context.Background()

var franzVerbs = map[string]verb{
	"version": versionOf("github.com/twmb/franz-go"),
	"produce": franzProduce,
	"consume": franzConsume,
	"copy":    franzCopy,
	"create": franzAdmin(func(admin *kadm.Client, asked request) ([]string, error) {
		settings := map[string]*string{settingName: new(asked["retention"])}
		_, err := admin.CreateTopic(forever, int32(number(asked["partitions"])), 1, settings, asked["topic"])
		return nil, err
	}),
	"grow": franzAdmin(func(admin *kadm.Client, asked request) ([]string, error) {
		replies, err := admin.UpdatePartitions(forever, number(asked["partitions"]), asked["topic"])
		return nil, errors.Join(err, replies.Error())
	}),
	"configure": franzAdmin(func(admin *kadm.Client, asked request) ([]string, error) {
		change := []kadm.AlterConfig{{Name: settingName, Value: new(asked["retention"])}}
		replies, err := admin.AlterTopicConfigs(forever, change, asked["topic"])
		if err != nil {
			return nil, err
		}
		return nil, replies[0].Err
	}),
	"describe": franzAdmin(franzDescribe),
	"list": franzAdmin(func(admin *kadm.Client, _ request) ([]string, error) {
		topics, err := admin.ListTopics(forever)
		return topics.Names(), err
	}),
	"delete": franzAdmin(func(admin *kadm.Client, asked request) ([]string, error) {
		_, err := admin.DeleteTopic(forever, asked["topic"])
		return nil, err
	}),
}

func franzOptions(asked request) []kgo.Opt {
	options := []kgo.Opt{
		kgo.SeedBrokers(asked["server"]),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(map[string]kgo.CompressionCodec{
			"none":   kgo.NoCompression(),
			"gzip":   kgo.GzipCompression(),
			"snappy": kgo.SnappyCompression(),
			"lz4":    kgo.Lz4Compression(),
			"zstd":   kgo.ZstdCompression(),
		}[asked["codec"]]),
	}
	if mechanism := asked["mechanism"]; mechanism != "" {
		user := scram.Auth{User: asked["user"], Pass: asked["password"]}
		options = append(options, kgo.DialTLSConfig(asked.tls()), kgo.SASL(map[string]sasl.Mechanism{
			"PLAIN":         plain.Auth{User: user.User, Pass: user.Pass}.AsMechanism(),
			"SCRAM-SHA-256": user.AsSha256Mechanism(),
			"SCRAM-SHA-512": user.AsSha512Mechanism(),
		}[mechanism]))
	}
	if id := asked["transaction"]; id != "" {
		options = append(options, kgo.TransactionalID(id))
	}
	if group := asked["group"]; group != "" {
		options = append(options, kgo.ConsumerGroup(group), kgo.ConsumeTopics(asked["topic"]),
			kgo.DisableAutoCommit(), kgo.FetchMaxWait(100*time.Millisecond))
	}
	if asked["protocol"] == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	if asked["isolation"] == "read_committed" {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	return options
}

func franzSend(client *kgo.Client, topic string, records []record) error {
	var outgoing []*kgo.Record
	for _, it := range records {
		outgoing = append(outgoing, &kgo.Record{
			Topic: topic, Partition: it.partition, Key: it.key, Value: it.value,
			Headers: []kgo.RecordHeader{{Key: headerName, Value: []byte(topic)}},
		})
	}
	return client.ProduceSync(forever, outgoing...).FirstErr()
}

func franzProduce(asked request) ([]string, error) {
	client, err := kgo.NewClient(franzOptions(asked)...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for _, run := range asked.runs() {
		if run.ending != "" {
			err = client.BeginTransaction()
		}
		if err == nil {
			err = franzSend(client, asked["topic"], run.records)
		}
		if err == nil && run.ending != "" {
			err = client.EndTransaction(forever, run.ending == "commit")
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func franzRead(poll func(context.Context) kgo.Fetches, count int) (records []record, shown []string, err error) {
	for len(records) < count && err == nil {
		fetches := poll(forever)
		err = fetches.Err()
		for _, got := range fetches.Records() {
			var headers []string
			for _, header := range got.Headers {
				headers = append(headers, header.Key+"="+string(header.Value))
			}
			it := record{got.Partition, got.Key, got.Value}
			records = append(records, it)
			shown = append(shown, it.shown(got.Offset, got.Timestamp.UnixMilli(), headers))
		}
	}
	return records, shown, err
}

func franzConsume(asked request) ([]string, error) {
	client, err := kgo.NewClient(franzOptions(asked)...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	_, shown, err := franzRead(client.PollFetches, number(asked["count"]))
	return shown, errors.Join(err, client.CommitUncommittedOffsets(forever))
}

func franzCopy(asked request) ([]string, error) {
	session, err := kgo.NewGroupTransactSession(franzOptions(asked)...)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	records, _, err := franzRead(session.PollFetches, number(asked["count"]))
	if err = errors.Join(err, session.Begin()); err != nil {
		return nil, err
	}
	if err = franzSend(session.Client(), asked["target"], records); err != nil {
		return nil, err
	}
	committed, err := session.End(forever, kgo.TryCommit)
	if err == nil && !committed {
		err = errors.New("the session aborted its transaction")
	}
	return nil, err
}

func franzAdmin(act func(*kadm.Client, request) ([]string, error)) verb {
	return func(asked request) ([]string, error) {
		admin, err := kadm.NewOptClient(franzOptions(asked)...)
		if err != nil {
			return nil, err
		}
		defer admin.Close()
		return act(admin, asked)
	}
}

func franzDescribe(admin *kadm.Client, asked request) ([]string, error) {
	topics, err := admin.ListTopics(forever, asked["topic"])
	if err != nil {
		return nil, err
	}
	resources, err := admin.DescribeTopicConfigs(forever, asked["topic"])
	if err != nil {
		return nil, err
	}
	items := []string{strconv.Itoa(len(topics[asked["topic"]].Partitions))}
	for _, setting := range resources[0].Configs {
		if setting.Key == settingName {
			items = append(items, setting.MaybeValue())
		}
	}
	return items, resources[0].Err
}
