//! Values that another library has put addresses into.

use cuda_driver::{Args, LaunchConfig, View, ViewMut, WithBuffers};
use cuda_harness::{TestResult, cuda_test};

use super::start;
use crate::common::{Calls, SLOW};
use crate::ways::Way;

/// Has `follow_plan` copy the first element.
pub fn plan<'a>(from: View<'a, u32>, to: ViewMut<'a, u32>) -> WithBuffers<'a, [u64; 2]> {
    assert!(!from.is_empty() && !to.is_empty());
    // SAFETY: the kernel reads one element through the first address, and writes one through the second.
    unsafe { WithBuffers::new([from.as_raw(), to.as_raw()]) }
        .reads(from)
        .writes(to)
}

#[cuda_test(branching)]
fn its_buffers_are_ordered_like_arguments() -> TestResult {
    let (g, k) = start()?;
    for way in Way::ALL {
        let (mut x, mut out) = (g.b.zeros(1)?, g.b.zeros(1)?);
        g.k.slow_fill(&g.b, SLOW, 3, &mut x)?;
        way.run(&g, |stream| {
            let mut between = stream.zeros(1)?;
            k.follow_plan(stream, SLOW, &mut plan(x.as_view(), between.as_view_mut()))?;
            let mut second = plan(between.as_view(), out.as_view_mut());
            let (kernel, one) = (
                k.module().kernel("follow_plan")?,
                LaunchConfig::grid(1).block(1),
            );
            // SAFETY: these are its arguments.
            unsafe { kernel.launch(stream, one, Args::new().value(0).param(&mut second)) }
        })?;
        g.c.fill(9, &mut x)?;
        assert_eq!(g.c.download(&out)?, [3]);
    }
    Ok(())
}

#[cuda_test]
fn what_it_names_is_released_after_its_graph_and_its_work() -> TestResult {
    let (g, k) = start()?;
    let (x, mut out, done) = (g.a.upload(&[5])?, g.a.zeros(1)?, g.context.create_event()?);
    let (calls, ended) = (Calls::default(), done.clone());
    let count = calls.closure();
    let release = move || {
        if ended.query().is_ok_and(|is_over| is_over) {
            count(());
        }
    };
    let mut value = plan(x.as_view(), out.as_view_mut()).on_release(&g.context, release);
    let (graph, ()) =
        g.a.capture(|stream| k.follow_plan(stream, SLOW, &mut value))?;
    drop(value);
    drop(x);
    g.context.flush()?;
    assert_eq!(calls.count(), 0);
    g.k.spin(&g.b, SLOW)?;
    g.b.record(&done)?;
    let _reuser = g.a.upload(&[99])?;
    graph.launch(&g.b)?;
    drop(graph);
    g.context.flush()?;
    assert_eq!((calls.count(), g.a.download(&out)?), (1, vec![5]));
    Ok(())
}
