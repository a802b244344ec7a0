package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"

	"golang.org/x/net/websocket"
)

// talkWebSocket prints a server's greeting, and its answer to each message.
func talkWebSocket(url, authorization string, messages []string) error {
	config, err := websocket.NewConfig(url, "http://localhost")
	if err != nil {
		return err
	}
	config.Header.Set("Authorization", authorization)
	conn, err := websocket.DialConfig(config)
	for i := 0; err == nil; i++ {
		var answer string
		if err = websocket.Message.Receive(conn, &answer); err != nil {
			break
		}
		if fmt.Println(answer); i == len(messages) {
			return conn.Close()
		}
		err = websocket.Message.Send(conn, messages[i])
	}
	return err
}

// talkDuplex sends each line of one request only when the reply has answered the one before.
func talkDuplex(url string, lines []string) error {
	body, send := io.Pipe()
	defer send.Close()
	go fmt.Fprintln(send, lines[0])
	reply, err := http.Post(url, "text/plain", body)
	if err != nil {
		return err
	}
	answers := bufio.NewScanner(reply.Body)
	for i := 1; answers.Scan(); i++ {
		if fmt.Println(answers.Text()); i == len(lines) {
			return nil
		}
		fmt.Fprintln(send, lines[i])
	}
	return io.ErrUnexpectedEOF
}
