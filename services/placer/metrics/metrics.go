// Package metrics reads the metrics that a placement file names, for a client to send to a placer.
package metrics

import (
	"context"
	"time"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/spec"
)

const batchRows = 10_000

// Read hands over a source's rows in batches. If the source is at fault, the error is a *spec.Error.
func Read(ctx context.Context, source *spec.MetricsSource, now time.Time, send func(*tuttiv1.MetricsBatch) error) error {
	b := &batcher{service: source.Service, send: send}
	var err error
	if source.Prometheus != nil {
		err = readPrometheus(ctx, source, now, b)
	} else {
		err = readCSV(source, b)
	}
	if err != nil {
		return err
	}
	return b.flush()
}

// batcher gathers rows. A reader appends a value to each column, and then ends the row.
type batcher struct {
	service string
	send    func(*tuttiv1.MetricsBatch) error
	columns []*tuttiv1.MetricsColumn
	devices []string
	rows    int
}

func (b *batcher) addColumn(name string) {
	b.columns = append(b.columns, &tuttiv1.MetricsColumn{Name: name})
}

func (b *batcher) endRow(device string) error {
	b.rows++
	if b.devices = append(b.devices, device); len(b.devices) < batchRows {
		return nil
	}
	return b.flush()
}

func (b *batcher) flush() error {
	batch := &tuttiv1.MetricsBatch{Service: b.service, Devices: b.devices, Columns: b.columns}
	b.devices, b.columns = nil, nil
	for _, column := range batch.GetColumns() {
		b.addColumn(column.GetName())
	}
	return b.send(batch)
}
