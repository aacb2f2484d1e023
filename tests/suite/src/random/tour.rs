//! Programs written by hand, so that the few that run with every failure are sure to have the rarer steps.

use super::program::{Step::*, *};

#[rustfmt::skip]
pub fn tours() -> [Program; 2] {
    let (len, microseconds, [x, y]) = (16, 0, [Part(0, 0), Part(1, 0)]);
    let open = |on, kind| Open { on, device: 0, kind };
    let launch = |on, passing| Launch { on, a: x, b: x, out: y, len, microseconds, passing };
    let page = |on| Page { on, a: x, pool: y, len, page: on, microseconds };
    let capture = |on, steps| {
        let how = Capturing { graph: 0, parallel: true, arena: None, ending: Ending::Graph };
        Capture { on, how, body: Body(steps) }
    };
    let replay = |on| Replay { on, graph: 0, guarding: None };
    let arguments = vec![
        open(0, StreamKind::InPartition(0)),
        open(1, StreamKind::PerThread),
        Allocate { on: 0, slot: 0, len: 2 * len, contents: Contents::Uploaded },
        Cut { slots: [0, 1], gap: 0 },
        launch(1, Passing::Addresses { released: true }),
        launch(0, Passing::Tables(1)),
        Repeat { times: 3, body: Body(vec![page(0), page(1)]) },
        capture(1, vec![Tiles { on: 1, from: x, to: y, len }, launch(1, Passing::Tables(1)), page(1)]),
        replay(0),
    ];
    let mappings = vec![
        open(0, StreamKind::Owned),
        open(1, StreamKind::InPartition(1)),
        Map { on: 0, slot: 0, len, how: Mapping::Shareable },
        Map { on: 0, slot: 1, len: 8, how: Mapping::GrowableAcrossPieces },
        capture(1, vec![Resize { on: 1, slot: 1, len }, launch(1, Passing::Slices)]),
        replay(0),
        Resize { on: 0, slot: 1, len: 8 },
        DropGraph { graph: 0 },
        Resize { on: 0, slot: 1, len: 8 },
        Wait { on: 1, other: 0, link: Link::ExportedEvent },
        Reimport { on: 1, slot: 0, read_only: false },
        launch(0, Passing::Slices),
    ];
    let setting = Setting {
        devices: 1,
        peers: false,
        pools: true,
        keeps_memory: true,
        virtual_memory: true,
        staging_mebibytes: 1,
        context_current: false,
    };
    [arguments, mappings].map(|steps| Program { seed: 0, setting, steps })
}
