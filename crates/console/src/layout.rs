//! Places a small directed graph in layers.
//!
//! Positions are worked out *along* the flow and *across* it, and become x and y only at the end,
//! since a long graph is drawn downwards and a broad one to the right.

use std::fmt::Write;

/// So that a set of nodes is one `u64`. No larger picture could be read anyway.
pub(crate) const MAX_NODES: usize = 64;
pub(crate) const NODE: Point = Point { x: 184, y: 48 };
/// Between neighbours in a layer, and between the lanes of edges that go back.
const GAP: i32 = 16;
const SWEEPS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Point {
    pub(crate) x: i32,
    pub(crate) y: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Left out where other such edges imply it.
    Order,
    Aside,
    /// Has no say in the layers.
    Back,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Link {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) role: Role,
}

pub(crate) struct Layout {
    pub(crate) size: Point,
    /// The top left corner of each node.
    pub(crate) corners: Vec<Point>,
    /// The SVG path of each link that is drawn, with its position among the links.
    pub(crate) paths: Vec<(usize, String)>,
}

/// A node, or the place where an edge passes through a layer.
#[derive(Default)]
struct Stop {
    layer: usize,
    before: Vec<usize>,
    after: Vec<usize>,
    /// Of its centre, from the middle of the picture.
    across: i32,
}

struct Grid {
    nodes: usize,
    /// The nodes come first.
    stops: Vec<Stop>,
    layers: Vec<Vec<usize>>,
    is_downwards: bool,
}

impl Layout {
    /// `None` if there are more than [`MAX_NODES`].
    pub(crate) fn of(nodes: usize, links: &[Link]) -> Option<Self> {
        if nodes > MAX_NODES {
            return None;
        }
        let (forward, back) = sort_out(nodes, links);
        let mut grid = Grid::new(nodes, forward.iter().map(|&link| links[link]));
        let routes: Vec<_> = forward.iter().map(|&link| (link, grid.route(links[link]))).collect();
        grid.arrange();

        let breadths = grid.layers.iter().map(|layer| grid.breadth(layer));
        let half = breadths.max().unwrap_or_default() / 2;
        let (mut low, mut high) = (-half, half);
        let mut lanes = Vec::new();
        for link in back {
            let side = grid.freer_side(links[link]);
            let edge = if side > 0 { &mut high } else { &mut low };
            *edge += side * GAP;
            lanes.push((link, *edge + side * GAP / 4));
        }

        let at = |along, across| grid.point(along, across - low);
        let forward = routes.iter().map(|(link, route)| (*link, grid.curve(route, at)));
        let back = lanes.iter().map(|&(link, lane)| (link, grid.arc(links[link], lane, at)));
        let (length, breadth) = grid.node_size();
        let corner = |stop: &Stop| at(grid.along(stop.layer), stop.across - breadth / 2);
        Some(Self {
            size: at(grid.along(grid.layers.len().saturating_sub(1)) + length, high),
            corners: grid.stops[..nodes].iter().map(corner).collect(),
            paths: forward.chain(back).collect(),
        })
    }
}

/// The links that go forward, less those that others imply, and the links that go back.
fn sort_out(nodes: usize, links: &[Link]) -> (Vec<usize>, Vec<usize>) {
    let join = |reach: &mut [u64], Link { from, to, .. }: Link| {
        let gained = reach[to] | 1 << to;
        for (node, reached) in reach.iter_mut().enumerate() {
            if node == from || *reached & 1 << from != 0 {
                *reached |= gained;
            }
        }
    };
    let (mut reach, mut forward, mut back) = (vec![0; nodes], Vec::new(), Vec::new());
    let in_role = |role| links.iter().enumerate().filter(move |(_, link)| link.role == role);
    in_role(Role::Order).for_each(|(_, link)| join(&mut reach, *link));
    for (index, link) in in_role(Role::Order) {
        let is_between =
            |node: usize| reach[link.from] & 1 << node != 0 && reach[node] & 1 << link.to != 0;
        if !(0..nodes).any(is_between) {
            forward.push(index);
        }
    }
    for (index, link) in in_role(Role::Aside) {
        // Jobs may call each other.
        if link.from == link.to || reach[link.to] & 1 << link.from != 0 {
            back.push(index);
        } else {
            join(&mut reach, *link);
            forward.push(index);
        }
    }
    back.extend(in_role(Role::Back).map(|(index, _)| index));
    (forward, back)
}

impl Grid {
    /// Puts each node one layer past the last that leads to it.
    fn new(nodes: usize, forward: impl Iterator<Item = Link> + Clone) -> Self {
        let mut stops: Vec<_> = (0..nodes).map(|_| Stop::default()).collect();
        for Link { from, to, .. } in (0..nodes).flat_map(|_| forward.clone()) {
            stops[to].layer = stops[to].layer.max(stops[from].layer + 1);
        }
        let depth = stops.iter().map(|stop| stop.layer + 1).max().unwrap_or_default();
        let mut layers = vec![Vec::new(); depth];
        stops.iter().enumerate().for_each(|(node, stop)| layers[stop.layer].push(node));
        let is_downwards = layers.iter().all(|layer| layer.len() <= 2.max(depth / 2));
        Self { nodes, stops, layers, is_downwards }
    }

    /// Gives a link a stop in each layer that it crosses, so that it passes between the nodes.
    fn route(&mut self, Link { from, to, .. }: Link) -> Vec<usize> {
        let mut route = vec![from];
        for layer in self.stops[from].layer + 1..self.stops[to].layer {
            route.push(self.stops.len());
            self.layers[layer].push(self.stops.len());
            self.stops.push(Stop { layer, ..Stop::default() });
        }
        route.push(to);
        for pair in route.windows(2) {
            self.stops[pair[0]].after.push(pair[1]);
            self.stops[pair[1]].before.push(pair[0]);
        }
        route
    }

    /// Orders each layer by where its neighbours are, which undoes most crossings.
    fn arrange(&mut self) {
        let depth = self.layers.len();
        (0..depth).for_each(|layer| self.spread(layer));
        for _ in 0..SWEEPS {
            (0..depth).rev().for_each(|layer| self.sort(layer, |stop| &stop.after));
            (0..depth).for_each(|layer| self.sort(layer, |stop| &stop.before));
        }
    }

    fn sort(&mut self, layer: usize, neighbours: fn(&Stop) -> &Vec<usize>) {
        let stops = &self.stops;
        self.layers[layer].sort_by_cached_key(|&stop| {
            let places = neighbours(&stops[stop]).iter().map(|&other| stops[other].across);
            let (sum, count) = places.fold((0_i32, 0), |(sum, count), at| (sum + at, count + 1));
            sum.checked_div(count).unwrap_or(stops[stop].across)
        });
        self.spread(layer);
    }

    fn spread(&mut self, layer: usize) {
        let mut edge = -self.breadth(&self.layers[layer]) / 2;
        for &stop in &self.layers[layer] {
            let breadth = self.breadth(&[stop]);
            self.stops[stop].across = edge + breadth / 2;
            edge += breadth + GAP;
        }
    }

    /// Of these stops, side by side.
    fn breadth(&self, stops: &[usize]) -> i32 {
        let own = |&stop: &usize| if stop < self.nodes { self.node_size().1 } else { 0 };
        stops.iter().map(|stop| own(stop) + GAP).sum::<i32>() - GAP
    }

    /// 1 or -1: the side on which an edge that goes back has fewer nodes in its way.
    fn freer_side(&self, Link { from, to, .. }: Link) -> i32 {
        if self.stops[from].across + self.stops[to].across < 0 { -1 } else { 1 }
    }

    /// Along the flow, and across it.
    fn node_size(&self) -> (i32, i32) {
        if self.is_downwards { (NODE.y, NODE.x) } else { (NODE.x, NODE.y) }
    }

    /// Where a layer starts.
    fn along(&self, layer: usize) -> i32 {
        let gap = if self.is_downwards { 24 } else { 56 };
        (self.node_size().0 + gap) * i32::try_from(layer).unwrap_or_default()
    }

    fn point(&self, along: i32, across: i32) -> Point {
        if self.is_downwards {
            Point { x: across, y: along }
        } else {
            Point { x: along, y: across }
        }
    }

    fn curve(&self, route: &[usize], at: impl Fn(i32, i32) -> Point) -> String {
        let mut path = String::new();
        for pair in route.windows(2) {
            let (from, to) = (&self.stops[pair[0]], &self.stops[pair[1]]);
            let (start, end) = (self.along(from.layer) + self.node_size().0, self.along(to.layer));
            let middle = start.midpoint(end);
            let lead = if path.is_empty() { 'M' } else { 'L' };
            draw(&mut path, lead, &[at(start, from.across)]);
            let bends = [at(middle, from.across), at(middle, to.across), at(end - 5, to.across)];
            draw(&mut path, 'C', &bends);
            draw(&mut path, 'L', &[at(end, to.across)]);
        }
        path
    }

    /// Out of the side of one node, back along `lane`, and into the side of the other.
    fn arc(&self, link: Link, lane: i32, at: impl Fn(i32, i32) -> Point) -> String {
        const RADIUS: i32 = 8;
        let (from, to) = (&self.stops[link.from], &self.stops[link.to]);
        let ((length, breadth), side) = (self.node_size(), lane.signum());
        let start = self.along(from.layer) + length / 2 + RADIUS;
        let end = self.along(to.layer) + length / 2 - RADIUS;
        let turn = lane - side * RADIUS;
        let mut path = String::new();
        draw(&mut path, 'M', &[at(start, from.across + side * breadth / 2), at(start, turn)]);
        draw(&mut path, 'Q', &[at(start, lane), at(start - RADIUS, lane)]);
        draw(&mut path, 'L', &[at(end + RADIUS, lane)]);
        draw(&mut path, 'Q', &[at(end, lane), at(end, turn)]);
        draw(&mut path, 'L', &[at(end, to.across + side * breadth / 2)]);
        path
    }
}

fn draw(path: &mut String, command: char, points: &[Point]) {
    path.push(command);
    for Point { x, y } in points {
        _ = write!(path, "{x},{y} ");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn links(role: Role, pairs: &[(usize, usize)]) -> Vec<Link> {
        pairs.iter().map(|&(from, to)| Link { from, to, role }).collect()
    }

    #[test]
    fn an_order_that_others_imply_is_not_drawn() {
        let layout = Layout::of(3, &links(Role::Order, &[(0, 2), (1, 2), (0, 1)])).unwrap();
        assert_eq!(layout.paths.iter().map(|(link, _)| *link).collect::<Vec<_>>(), [1, 2]);
        assert!(layout.corners.is_sorted_by(|upper, lower| upper.y + NODE.y < lower.y));
    }

    #[test]
    fn crossings_are_undone() {
        let layout = Layout::of(4, &links(Role::Order, &[(0, 3), (1, 2)])).unwrap();
        assert_eq!(layout.corners[0].x, layout.corners[3].x);
    }

    #[test]
    fn no_nodes_overlap_or_leave_the_picture_even_with_cycles() {
        for nodes in 0..=MAX_NODES {
            let pairs: Vec<_> = (1..nodes).map(|to| (to * 7 % 11 % to, to)).collect();
            let calls: Vec<_> = (0..nodes).map(|from| (from, from * 5 % nodes)).collect();
            let all = [links(Role::Order, &pairs), links(Role::Aside, &calls)].concat();
            let Layout { size, corners, .. } = Layout::of(nodes, &all).unwrap();
            for (index, one) in corners.iter().enumerate() {
                assert!((0..=size.x - NODE.x).contains(&one.x), "{nodes}");
                assert!((0..=size.y - NODE.y).contains(&one.y), "{nodes}");
                let is_apart =
                    |it: &Point| (it.x - one.x).abs() > NODE.x || (it.y - one.y).abs() > NODE.y;
                assert!(corners[..index].iter().all(is_apart), "{nodes}");
            }
        }
    }
}
