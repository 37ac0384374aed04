// The Go clients of the matrix. The argument names one; docs/clients.md has the contract.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
)

// A verb carries out a request, and gives the items of its reply.
type verb func(request) ([]string, error)

var clients = map[string]map[string]verb{
	"franz-go": franzVerbs,
	"sarama":   saramaVerbs,
	"kafka-go": kafkaGoVerbs,
}

func main() {
	verbs, input := clients[os.Args[1]], bufio.NewReader(os.Stdin)
	for {
		line, err := input.ReadString('\n')
		if err != nil {
			return
		}
		asked := parseRequest(line)
		if items, err := verbs[asked["verb"]](asked); err != nil {
			fmt.Println("error\t" + strings.Join(strings.Fields(err.Error()), " "))
		} else {
			fmt.Println(strings.Join(append([]string{"ok"}, items...), "\t"))
		}
	}
}

func versionOf(module string) verb {
	return func(request) ([]string, error) {
		built, _ := debug.ReadBuildInfo()
		for _, dependency := range built.Deps {
			if dependency.Path == module {
				return []string{strings.TrimPrefix(dependency.Version, "v")}, nil
			}
		}
		return nil, fmt.Errorf("%s is not in this program", module)
	}
}
