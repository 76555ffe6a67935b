// Hash maps, a heap, strings and enums with uneven payloads: shortest paths in a random graph.
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};

#[derive(Clone)]
enum Edge {
    Closed,
    Road(u32, u16),
    Ferry { to: u32, minutes: u64, name: String },
}

fn main() {
    let mut seed = 1u64;
    let mut random = move |limit: u64| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) % limit
    };
    let towns = 60_000;
    let mut edges: HashMap<u32, Vec<Edge>> = HashMap::new();
    for _ in 0..towns * 6 {
        let to = random(towns) as u32;
        let edge = match random(8) {
            0 => Edge::Closed,
            1 => Edge::Ferry { to, minutes: random(300), name: format!("ferry {to}") },
            _ => Edge::Road(to, random(100) as u16),
        };
        edges.entry(random(towns) as u32).or_default().push(edge);
    }
    let mut total = 0;
    for start in 0..4 {
        let mut best = BTreeMap::new();
        let mut queue = BinaryHeap::from([Reverse((0u64, start))]);
        while let Some(Reverse((distance, town))) = queue.pop() {
            if best.contains_key(&town) {
                continue;
            }
            best.insert(town, distance);
            for edge in edges.get(&town).cloned().unwrap_or_default() {
                match edge {
                    Edge::Closed => {}
                    Edge::Road(to, minutes) => queue.push(Reverse((distance + u64::from(minutes), to))),
                    Edge::Ferry { to, minutes, name } => queue.push(Reverse((distance + minutes + name.len() as u64, to))),
                }
            }
        }
        total += best.values().sum::<u64>();
    }
    println!("{total}");
}
