package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

var kafkaGoVerbs = map[string]verb{
	"version": versionOf("github.com/segmentio/kafka-go"),
	"produce": kafkaGoClient(kafkaGoProduce),
	"consume": kafkaGoConsume,
	"create": kafkaGoClient(func(client *kafka.Client, asked request) ([]string, error) {
		reply, err := client.CreateTopics(forever, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{{
			Topic: asked["topic"], NumPartitions: number(asked["partitions"]), ReplicationFactor: 1,
			ConfigEntries: []kafka.ConfigEntry{{ConfigName: settingName, ConfigValue: asked["retention"]}},
		}}})
		if err != nil {
			return nil, err
		}
		return nil, reply.Errors[asked["topic"]]
	}),
	"grow": kafkaGoClient(func(client *kafka.Client, asked request) ([]string, error) {
		topics := []kafka.TopicPartitionsConfig{{Name: asked["topic"], Count: int32(number(asked["partitions"]))}}
		reply, err := client.CreatePartitions(forever, &kafka.CreatePartitionsRequest{Topics: topics})
		if err != nil {
			return nil, err
		}
		return nil, reply.Errors[asked["topic"]]
	}),
	"configure": kafkaGoClient(func(client *kafka.Client, asked request) ([]string, error) {
		resources := []kafka.IncrementalAlterConfigsRequestResource{{
			ResourceType: kafka.ResourceTypeTopic, ResourceName: asked["topic"],
			Configs: []kafka.IncrementalAlterConfigsRequestConfig{{Name: settingName, Value: asked["retention"]}},
		}}
		reply, err := client.IncrementalAlterConfigs(forever, &kafka.IncrementalAlterConfigsRequest{Resources: resources})
		if err != nil {
			return nil, err
		}
		return nil, reply.Resources[0].Error
	}),
	"describe": kafkaGoClient(kafkaGoDescribe),
	"list": kafkaGoClient(func(client *kafka.Client, _ request) (names []string, err error) {
		reply, err := client.Metadata(forever, &kafka.MetadataRequest{})
		if err != nil {
			return nil, err
		}
		for _, topic := range reply.Topics {
			names = append(names, topic.Name)
		}
		return names, nil
	}),
	"delete": kafkaGoClient(func(client *kafka.Client, asked request) ([]string, error) {
		reply, err := client.DeleteTopics(forever, &kafka.DeleteTopicsRequest{Topics: []string{asked["topic"]}})
		if err != nil {
			return nil, err
		}
		return nil, reply.Errors[asked["topic"]]
	}),
}

func kafkaGoDialer(asked request) (dialer *kafka.Dialer, err error) {
	if asked["mechanism"] == "" {
		return &kafka.Dialer{}, nil
	}
	var login sasl.Mechanism = plain.Mechanism{Username: asked["user"], Password: asked["password"]}
	hashes := map[string]scram.Algorithm{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}
	if hash, ok := hashes[asked["mechanism"]]; ok {
		login, err = scram.Mechanism(hash, asked["user"], asked["password"])
	}
	return &kafka.Dialer{TLS: asked.tls(), SASLMechanism: login}, err
}

func kafkaGoClient(act func(*kafka.Client, request) ([]string, error)) verb {
	return func(asked request) ([]string, error) {
		dialer, err := kafkaGoDialer(asked)
		if err != nil {
			return nil, err
		}
		transport := &kafka.Transport{TLS: dialer.TLS, SASL: dialer.SASLMechanism}
		defer transport.CloseIdleConnections()
		return act(&kafka.Client{Addr: kafka.TCP(asked["server"]), Transport: transport}, asked)
	}
}

func kafkaGoProduce(client *kafka.Client, asked request) ([]string, error) {
	writer := &kafka.Writer{
		Addr: client.Addr, Transport: client.Transport, Topic: asked["topic"],
		RequiredAcks: kafka.RequireAll, BatchTimeout: 20 * time.Millisecond,
		Balancer: kafka.BalancerFunc(func(message kafka.Message, _ ...int) int { return message.Partition }),
	}
	defer writer.Close()
	if err := writer.Compression.UnmarshalText([]byte(asked["codec"])); err != nil {
		return nil, err
	}
	for _, run := range asked.runs() {
		var outgoing []kafka.Message
		for _, it := range run.records {
			outgoing = append(outgoing, kafka.Message{
				Partition: int(it.partition), Key: it.key, Value: it.value,
				Headers: []kafka.Header{{Key: headerName, Value: []byte(asked["topic"])}},
			})
		}
		if err := writer.WriteMessages(forever, outgoing...); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func kafkaGoConsume(asked request) (shown []string, err error) {
	dialer, err := kafkaGoDialer(asked)
	if err != nil {
		return nil, err
	}
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: []string{asked["server"]}, Dialer: dialer, GroupID: asked["group"], Topic: asked["topic"],
		MaxWait: time.Second,
	})
	var messages []kafka.Message
	for range number(asked["count"]) {
		got, err := reader.FetchMessage(forever)
		if err != nil {
			return nil, errors.Join(err, reader.Close())
		}
		var headers []string
		for _, header := range got.Headers {
			headers = append(headers, header.Key+"="+string(header.Value))
		}
		it := record{int32(got.Partition), got.Key, got.Value}
		shown = append(shown, it.shown(got.Offset, got.Time.UnixMilli(), headers))
		messages = append(messages, got)
	}
	return shown, errors.Join(reader.CommitMessages(forever, messages...), reader.Close())
}

func kafkaGoDescribe(client *kafka.Client, asked request) ([]string, error) {
	metadata, err := client.Metadata(forever, &kafka.MetadataRequest{Topics: []string{asked["topic"]}})
	if err != nil {
		return nil, err
	}
	reply, err := client.DescribeConfigs(forever, &kafka.DescribeConfigsRequest{
		Resources: []kafka.DescribeConfigRequestResource{{
			ResourceType: kafka.ResourceTypeTopic, ResourceName: asked["topic"], ConfigNames: []string{settingName},
		}},
	})
	if err != nil {
		return nil, err
	}
	items := []string{strconv.Itoa(len(metadata.Topics[0].Partitions))}
	for _, setting := range reply.Resources[0].ConfigEntries {
		items = append(items, setting.ConfigValue)
	}
	return items, reply.Resources[0].Error
}
