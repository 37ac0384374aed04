package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strconv"
	"strings"
)

const (
	headerName  = "topic"
	settingName = "retention.ms"
)

type request map[string]string

type record struct {
	partition  int32
	key, value []byte
}

// A run of records, with "commit" or "abort" as its ending if it is a transaction.
type run struct {
	records []record
	ending  string
}

func parseRequest(line string) request {
	asked := request{}
	for field := range strings.SplitSeq(strings.TrimSuffix(line, "\n"), "\t") {
		name, value, _ := strings.Cut(field, "=")
		asked[name] = value
	}
	return asked
}

func number(text string) int {
	value, err := strconv.Atoi(text)
	if err != nil {
		panic(err)
	}
	return value
}

func (asked request) runs() (runs []run) {
	for text := range strings.SplitSeq(asked["runs"], ";") {
		items := strings.Split(text, ",")
		next := run{ending: items[0]}
		for _, item := range items[1:] {
			parts := strings.Split(item, ":")
			parsed := record{partition: int32(number(parts[0])), key: []byte(parts[1])}
			if parts[2] != "NULL" {
				parsed.value = []byte(parts[2])
			}
			next.records = append(next.records, parsed)
		}
		runs = append(runs, next)
	}
	return runs
}

func (asked request) tls() *tls.Config {
	pem, err := os.ReadFile(asked["authority"])
	if err != nil {
		panic(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	return &tls.Config{RootCAs: roots}
}

func (it record) shown(offset, timestamp int64, headers []string) string {
	value := string(it.value)
	if it.value == nil {
		value = "NULL"
	}
	joined := strings.Join(headers, ",")
	return fmt.Sprintf("%d:%d:%d:%s:%s:%s", it.partition, offset, timestamp, joined, it.key, value)
}
