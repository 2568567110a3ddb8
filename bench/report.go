package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

type result struct {
	row
	figures map[string][]float64 // by system, one for each round
}

func printJSON(results []result) error {
	type jsonRow struct {
		Name  string             `json:"name"`
		Unit  string             `json:"unit"`
		Bond  float64            `json:"bond"`
		Peers map[string]float64 `json:"peers"`
	}
	var report struct {
		Rows []jsonRow `json:"rows"`
	}
	for _, r := range results {
		peers := map[string]float64{}
		for _, system := range r.systems[1:] {
			peers[system] = median(r.figures[system])
		}
		report.Rows = append(report.Rows, jsonRow{r.name, r.unit, median(r.figures["bond"]), peers})
	}
	return json.NewEncoder(os.Stdout).Encode(report)
}

func printTable(results []result) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "row\tsystem\tmedian\trange\tbond ÷ system\ttarget")
	for _, r := range results {
		heading := r.name + " (" + r.unit + ")"
		for _, system := range r.systems {
			figures := r.figures[system]
			fmt.Fprintf(table, "%s\t%s\t%s\t%s to %s\t%s\n", heading, system,
				rounded(median(figures)), rounded(slices.Min(figures)), rounded(slices.Max(figures)), r.verdict(system))
			heading = ""
		}
	}
	return table.Flush()
}

func (r result) verdict(system string) string {
	if system == "bond" {
		return "\t"
	}
	ratio, format := median(r.figures["bond"])/median(r.figures[system]), "%.2f\t"
	if ratio < 0.01 {
		format = "%.2g\t"
	}
	for _, t := range r.targets {
		if t.peer != system && (t.peer != bestPeer || system != r.best()) {
			continue
		}
		sign, met := "≤", ratio <= t.ratio
		if r.isRate() {
			sign, met = "≥", ratio >= t.ratio
		}
		return fmt.Sprintf(format+"%s %v: %s", ratio, sign, t.ratio, map[bool]string{true: "met", false: "MISSED"}[met])
	}
	return fmt.Sprintf(format, ratio)
}

func (r result) best() (best string) {
	for _, system := range r.systems[1:] {
		if system != "tcp" && (best == "" || r.isRate() == (median(r.figures[system]) > median(r.figures[best]))) {
			best = system
		}
	}
	return best
}

// rounded keeps three significant digits.
func rounded(figure float64) string {
	short, _ := strconv.ParseFloat(strconv.FormatFloat(figure, 'g', 3, 64), 64)
	whole, fraction, _ := strings.Cut(strconv.FormatFloat(short, 'f', -1, 64), ".")
	for i := len(whole) - 3; i > 0; i -= 3 {
		whole = whole[:i] + "," + whole[i:]
	}
	return strings.TrimSuffix(whole+"."+fraction, ".")
}
