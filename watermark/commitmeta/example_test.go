package commitmeta_test

import (
	"fmt"

	"github.com/headgate/headgate/watermark/commitmeta"
)

func ExampleParse() {
	metadata, ours := commitmeta.Parse("headgate/1 resumed=60 skipped=70-89:graph")

	fmt.Println("ours:", ours)
	fmt.Println("read without a break from:", metadata.Start.Offset)
	for _, r := range metadata.Ranges {
		fmt.Printf("%s by %s: from %d, and below %d\n", r.Reason, r.Dependency, r.First, r.End)
	}
	// Output:
	// ours: true
	// read without a break from: 60
	// skipped by graph: from 70, and below 90
}
