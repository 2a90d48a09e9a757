// Package sets treats short lists as sets that keep their order.
package sets

import (
	"maps"
	"slices"
)

// Union lists each item once, where it first appears.
func Union[T comparable](lists ...[]T) []T {
	var all []T
	for _, item := range slices.Concat(lists...) {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

// Add appends an item, unless the list has it.
func Add[T comparable](list []T, item T) []T { return Union(list, []T{item}) }

// Overlap reports whether two lists have an item in common.
func Overlap[T comparable](a, b []T) bool {
	return slices.ContainsFunc(a, func(item T) bool { return slices.Contains(b, item) })
}

// Without returns a copy of list that lacks the unwanted items.
func Without[T comparable](list, unwanted []T) []T {
	return Where(list, func(item T) bool { return !slices.Contains(unwanted, item) })
}

// Where returns a copy of list that has only the wanted items.
func Where[T any](list []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !wanted(item) })
}

// Keys lists the keys of a map, sorted.
func Keys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// Common lists the items of a that b has too.
func Common[T comparable](a, b []T) []T {
	return Where(a, func(item T) bool { return slices.Contains(b, item) })
}

// Equal ignores order and repeats.
func Equal[T comparable](a, b []T) bool { return len(Without(a, b))+len(Without(b, a)) == 0 }

// Find gives the first item that is wanted, or else the zero value.
func Find[T any](list []T, wanted func(T) bool) (item T, found bool) {
	if i := slices.IndexFunc(list, wanted); i >= 0 {
		return list[i], true
	}
	return item, false
}

// Map lists what each item converts to.
func Map[From, To any](list []From, convert func(From) To) (converted []To) {
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}
