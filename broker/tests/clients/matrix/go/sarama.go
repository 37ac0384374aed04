package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

var saramaVerbs = map[string]verb{
	"version": versionOf("github.com/IBM/sarama"),
	"produce": saramaProduce,
	"consume": saramaConsume,
	"copy":    saramaCopy,
	"create": saramaAdmin(func(admin sarama.ClusterAdmin, asked request) ([]string, error) {
		return nil, admin.CreateTopic(asked["topic"], &sarama.TopicDetail{
			NumPartitions:     int32(number(asked["partitions"])),
			ReplicationFactor: 1,
			ConfigEntries:     map[string]*string{settingName: new(asked["retention"])},
		}, false)
	}),
	"grow": saramaAdmin(func(admin sarama.ClusterAdmin, asked request) ([]string, error) {
		return nil, admin.CreatePartitions(asked["topic"], int32(number(asked["partitions"])), nil, false)
	}),
	"configure": saramaAdmin(func(admin sarama.ClusterAdmin, asked request) ([]string, error) {
		change := map[string]sarama.IncrementalAlterConfigsEntry{settingName: {Value: new(asked["retention"])}}
		return nil, admin.IncrementalAlterConfig(sarama.TopicResource, asked["topic"], change, false)
	}),
	"describe": saramaAdmin(saramaDescribe),
	"list": saramaAdmin(func(admin sarama.ClusterAdmin, _ request) ([]string, error) {
		topics, err := admin.ListTopics()
		return slices.Collect(maps.Keys(topics)), err
	}),
	"delete": saramaAdmin(func(admin sarama.ClusterAdmin, asked request) ([]string, error) {
		return nil, admin.DeleteTopic(asked["topic"])
	}),
}

// Sarama leaves SCRAM's arithmetic to its user.
type saramaScram struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

func (it *saramaScram) Begin(user, password, authorizationID string) error {
	client, err := it.hash.NewClient(user, password, authorizationID)
	if err == nil {
		it.ClientConversation = client.NewConversation()
	}
	return err
}

func saramaConfig(asked request) *sarama.Config {
	config := sarama.NewConfig()
	if asked["versions"] == "newest" {
		config.Version = sarama.V4_1_0_0
	}
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Idempotent = true
	config.Producer.Transaction.ID = asked["transaction"]
	config.Net.MaxOpenRequests = 1
	if codec := asked["codec"]; codec != "" {
		if err := config.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
			panic(err)
		}
	}
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Consumer.MaxWaitTime = 100 * time.Millisecond
	if asked["isolation"] == "read_committed" {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	if mechanism := asked["mechanism"]; mechanism != "" {
		config.Net.TLS.Enable, config.Net.TLS.Config = true, asked.tls()
		login := &config.Net.SASL
		login.Enable, login.Mechanism = true, sarama.SASLMechanism(mechanism)
		login.User, login.Password = asked["user"], asked["password"]
		hashes := map[string]scram.HashGeneratorFcn{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}
		login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &saramaScram{hash: hashes[mechanism]} }
	}
	return config
}

func saramaSend(producer sarama.SyncProducer, topic string, records []record) error {
	var outgoing []*sarama.ProducerMessage
	for _, it := range records {
		outgoing = append(outgoing, &sarama.ProducerMessage{
			Topic: topic, Partition: it.partition,
			Key: sarama.ByteEncoder(it.key), Value: sarama.ByteEncoder(it.value),
			Headers: []sarama.RecordHeader{{Key: []byte(headerName), Value: []byte(topic)}},
		})
	}
	err := producer.SendMessages(outgoing)
	if each, ok := errors.AsType[sarama.ProducerErrors](err); ok {
		return each[0]
	}
	return err
}

func saramaProduce(asked request) ([]string, error) {
	producer, err := sarama.NewSyncProducer([]string{asked["server"]}, saramaConfig(asked))
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	endings := map[string]func() error{"commit": producer.CommitTxn, "abort": producer.AbortTxn}
	for _, run := range asked.runs() {
		end := endings[run.ending]
		if end != nil {
			err = producer.BeginTxn()
		}
		if err == nil {
			err = saramaSend(producer, asked["topic"], run.records)
		}
		if err == nil && end != nil {
			err = end()
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// A group member that gathers messages until it has enough, and then calls finish in its session.
type saramaMember struct {
	sync.Mutex
	count    int
	messages []*sarama.ConsumerMessage
	enough   context.CancelFunc
	finish   func(sarama.ConsumerGroupSession, []*sarama.ConsumerMessage) error
}

func (*saramaMember) Setup(sarama.ConsumerGroupSession) error { return nil }

func (member *saramaMember) ConsumeClaim(_ sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		member.Lock()
		if member.messages = append(member.messages, message); len(member.messages) == member.count {
			member.enough()
		}
		member.Unlock()
	}
	return nil
}

func (member *saramaMember) Cleanup(session sarama.ConsumerGroupSession) error {
	if len(member.messages) < member.count {
		return nil
	}
	return member.finish(session, member.messages)
}

func saramaRead(asked request, finish func(sarama.ConsumerGroupSession, []*sarama.ConsumerMessage) error) error {
	group, err := sarama.NewConsumerGroup([]string{asked["server"]}, asked["group"], saramaConfig(asked))
	if err != nil {
		return err
	}
	untilEnough, enough := context.WithCancel(forever)
	defer enough()
	member := &saramaMember{count: number(asked["count"]), enough: enough, finish: finish}
	// A rebalance ends the call too.
	for err == nil && untilEnough.Err() == nil {
		err = group.Consume(untilEnough, []string{asked["topic"]}, member)
	}
	return errors.Join(err, group.Close())
}

func saramaConsume(asked request) (shown []string, err error) {
	err = saramaRead(asked, func(session sarama.ConsumerGroupSession, messages []*sarama.ConsumerMessage) error {
		for _, got := range messages {
			var headers []string
			for _, header := range got.Headers {
				headers = append(headers, string(header.Key)+"="+string(header.Value))
			}
			it := record{got.Partition, got.Key, got.Value}
			shown = append(shown, it.shown(got.Offset, got.Timestamp.UnixMilli(), headers))
			session.MarkMessage(got, "")
		}
		session.Commit()
		return nil
	})
	return shown, err
}

func saramaCopy(asked request) ([]string, error) {
	producer, err := sarama.NewSyncProducer([]string{asked["server"]}, saramaConfig(asked))
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	return nil, saramaRead(asked, func(_ sarama.ConsumerGroupSession, messages []*sarama.ConsumerMessage) error {
		var records []record
		last := map[int32]*sarama.ConsumerMessage{}
		for _, got := range messages {
			records = append(records, record{got.Partition, got.Key, got.Value})
			last[got.Partition] = got
		}
		err := errors.Join(producer.BeginTxn(), saramaSend(producer, asked["target"], records))
		for _, got := range last {
			err = errors.Join(err, producer.AddMessageToTxn(got, asked["group"], nil))
		}
		if err != nil {
			return err
		}
		return producer.CommitTxn()
	})
}

func saramaAdmin(act func(sarama.ClusterAdmin, request) ([]string, error)) verb {
	return func(asked request) ([]string, error) {
		admin, err := sarama.NewClusterAdmin([]string{asked["server"]}, saramaConfig(asked))
		if err != nil {
			return nil, err
		}
		defer admin.Close()
		return act(admin, asked)
	}
}

func saramaDescribe(admin sarama.ClusterAdmin, asked request) ([]string, error) {
	topics, err := admin.DescribeTopics([]string{asked["topic"]})
	if err != nil {
		return nil, err
	}
	items := []string{strconv.Itoa(len(topics[0].Partitions))}
	settings, err := admin.DescribeConfig(sarama.ConfigResource{
		Type: sarama.TopicResource, Name: asked["topic"], ConfigNames: []string{settingName},
	})
	for _, setting := range settings {
		items = append(items, setting.Value)
	}
	return items, err
}
