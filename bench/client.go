package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// clientCommand has the benchmark's program act as a client, which prints the nanoseconds that its job took.
const clientCommand = "__client"

const bulkSize, pieceSize = 1 << 30, 256 << 10

// The first byte on a raw connection says what the server is to do.
const (
	orderEcho byte = iota
	orderDownload
	orderUpload
)

func client(job, host string) error {
	dial := func() (net.Conn, error) { return net.Dial("tcp", net.JoinHostPort(host, rawPort)) }
	raw := func(order byte, work func(net.Conn) error) error {
		conn, err := dial()
		if err != nil {
			return err
		}
		defer conn.Close()
		if _, err := conn.Write([]byte{order}); err != nil {
			return err
		}
		return work(conn)
	}
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{ServerName: serverHost}}}
	get := func(url string, work func(io.Reader) error) error {
		reply, err := web.Get(url)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			return errors.New(reply.Status)
		}
		return work(reply.Body)
	}
	const many = 300
	switch job {
	case "download":
		return printTime(1, func() error { return raw(orderDownload, func(conn net.Conn) error { return receiveBulk(conn) }) })
	case "upload":
		return printTime(1, func() error {
			return raw(orderUpload, func(conn net.Conn) error { return errors.Join(sendBulk(conn), receiveByte(conn)) })
		})
	case "http", "https":
		return printTime(1, func() error { return get(job+"://"+host+"/bulk", receiveBulk) })
	case "connect":
		return printTime(many, func() error { return raw(orderEcho, receiveByte) })
	case "request":
		return printTime(many, func() error { return get("http://"+host, func(io.Reader) error { return nil }) })
	}
	return hold(dial)
}

func hold(dial func() (net.Conn, error)) (err error) {
	held := make([]net.Conn, 1000)
	for i := range held {
		if held[i], err = dial(); err != nil {
			return err
		}
	}
	return printTime(3, func() error {
		for _, conn := range held {
			if _, err := conn.Write([]byte{orderEcho}); err != nil {
				return err
			}
			if err := receiveByte(conn); err != nil {
				return err
			}
		}
		return nil
	})
}

func printTime(count int, work func() error) error {
	times := make([]time.Duration, count)
	for i := range times {
		start := time.Now()
		if err := work(); err != nil {
			return err
		}
		times[i] = time.Since(start)
	}
	fmt.Println(int64(median(times)))
	return nil
}

func receiveByte(conn net.Conn) error {
	_, err := io.ReadFull(conn, make([]byte, 1))
	return err
}

func sendBulk(to io.Writer) error {
	piece := make([]byte, pieceSize)
	for range bulkSize / pieceSize {
		if _, err := to.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

func receiveBulk(from io.Reader) error {
	piece := make([]byte, pieceSize)
	for range bulkSize / pieceSize {
		if _, err := io.ReadFull(from, piece); err != nil {
			return err
		}
	}
	return nil
}
