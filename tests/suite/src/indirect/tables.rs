//! Tables of pointers.

use cuda_driver::{
    Args, AsTable, AsTableMut, CaptureOptions, ErrorKind::InvalidArgument, LaunchConfig,
};
use cuda_harness::{TestResult, cuda_test};

use super::start;
use crate::common::{LONG, SLOW, assert_busy, assert_error};
use crate::ways::Way;

#[cuda_test(branching)]
fn a_read_of_the_rows_comes_between_the_writes_before_and_after_it() -> TestResult {
    let (g, k) = start()?;
    for way in Way::ALL {
        let (mut x, mut y, mut out) = (g.b.zeros(4)?, g.b.upload(&[5, 6])?, g.b.zeros(2)?);
        g.k.slow_fill(&g.b, SLOW, 3, &mut x)?;
        way.run(&g, |stream| {
            k.firsts(
                stream,
                SLOW,
                &stream.upload_table([x.as_view(), y.slice(1..)])?,
                &mut out,
            )
        })?;
        g.c.fill(9, &mut y)?;
        assert_eq!(g.c.download(&out)?, [3, 6]);
    }
    Ok(())
}

#[cuda_test(branching)]
fn a_write_of_the_rows_comes_between_the_uses_before_and_after_it() -> TestResult {
    let (g, k) = start()?;
    for way in Way::ALL {
        let (mut x, mut before, mut after) =
            (g.b.upload(&[1, 2, 3, 4])?, g.b.zeros(4)?, g.b.zeros(4)?);
        g.k.slow_copy(&g.b, SLOW, &x, &mut before)?;
        way.run(&g, |stream| {
            let mut table = stream.upload_table(x.chunks_mut(2)?)?;
            k.add_to_firsts(stream, SLOW, 10, &mut table)?;
            g.k.add(stream, 100, &mut table.row_mut(1))?;
            drop(table);
            stream.copy(&x, &mut after)
        })?;
        assert_eq!(g.c.download(&x)?, [11, 2, 113, 104]);
        assert_eq!(
            (g.c.download(&before)?, g.c.download(&after)?),
            (vec![1, 2, 3, 4], vec![11, 2, 113, 104])
        );
    }
    Ok(())
}

#[cuda_test(not_sanitized)]
fn only_the_bytes_of_the_rows_are_ordered() -> TestResult {
    let (g, k) = start()?;
    let (mut x, mut out) = (g.a.upload(&[1, 2])?, g.a.zeros(1)?);
    let table = g.a.upload_table([g.a.upload(&[7])?])?;
    g.k.slow_fill(&g.b, LONG, 0, &mut x.slice_mut(..1))?;
    k.firsts(&g.a, 0, &g.a.upload_table([x.slice(1..)])?, &mut out)?;
    assert_eq!(g.a.download(&out)?, [2]);
    k.firsts(&g.a, 0, &table, &mut out)?;
    assert_eq!(g.a.download(&out)?, [7]);
    assert_busy(&g.b);
    Ok(())
}

#[cuda_test]
fn a_graph_keeps_the_table_and_its_rows() -> TestResult {
    let (g, k) = start()?;
    let (table, mut out) = (
        g.a.upload_table([g.a.upload(&[1])?, g.a.upload(&[2])?])?,
        g.a.zeros(2)?,
    );
    let (graph, ()) =
        g.a.capture(|stream| k.firsts(stream, 0, &table, &mut out))?;
    drop(table);
    let _reusers = [(); 4].map(|()| g.a.upload(&[99]));
    graph.launch(&g.b)?;
    assert_eq!(g.c.download(&out)?, [1, 2]);
    Ok(())
}

#[cuda_test]
fn rows_that_have_moved_out_of_an_arena_are_refused() -> TestResult {
    let (g, k) = start()?;
    let (options, mut out) = (
        CaptureOptions::new().arena(&g.context.create_arena()),
        g.a.zeros(1)?,
    );
    let (graph, table) = g.a.capture_with(&options, |stream| {
        let table = stream.upload_table([stream.upload(&[4])?])?;
        k.firsts(stream, 0, &table, &mut out).map(|()| table)
    })?;
    graph.launch(&g.a)?;
    assert_eq!(g.a.download(&out)?, [4]);
    assert_error(
        k.firsts(&g.a, 0, &table, &mut out),
        InvalidArgument,
        &["`firsts`", "moved", "again"],
    );
    assert_error(g.a.with_raw(&table, |_, _| ()), InvalidArgument, &["moved"]);
    g.a.fill(0, &mut out)?;
    k.firsts(&g.a, 0, &g.a.upload_table(table.into_rows())?, &mut out)?;
    assert_eq!(g.a.download(&out)?, [4]);
    Ok(())
}

#[cuda_test]
fn lengths_and_alignment_are_checked() -> TestResult {
    let (g, k) = start()?;
    let (x, mut out) = (g.a.upload(&[1, 2, 3, 4, 5])?, g.a.zeros(2)?);
    let table = |first, second| g.a.upload_table([x.slice(first..), x.slice(second..)]);
    assert_error(
        k.firsts(&g.a, 0, &table(0, 5)?, &mut out),
        InvalidArgument,
        &["rows.min_len() = 0"],
    );
    assert_error(
        k.firsts(&g.a, 0, &table(0, 1)?, &mut out.slice_mut(1..)),
        InvalidArgument,
        &["`rows` has 2"],
    );
    assert_error(
        k.aligned_firsts(&g.a, 0, &table(0, 1)?, &mut out),
        InvalidArgument,
        &["a row of `rows`", "16"],
    );
    k.aligned_firsts(&g.a, 0, &table(4, 0)?, &mut out)?;
    k.firsts(
        &g.a,
        0,
        &g.a.upload_table([&x; 0])?,
        &mut out.slice_mut(..0),
    )?;
    assert_eq!(g.a.download(&out)?, [5, 1]);
    Ok(())
}

#[cuda_test]
fn a_table_is_ordered_in_launches_by_name_and_in_raw_calls() -> TestResult {
    let (g, k) = start()?;
    let (mut x, mut out, one) = (g.a.zeros(1)?, g.a.zeros(4)?, LaunchConfig::threads(1));
    let (add, firsts) = (
        k.module().kernel("add_to_firsts")?,
        k.module().kernel("firsts")?,
    );
    let typed_add = add
        .clone()
        .typed::<(u32, u32, u32, &mut dyn AsTableMut<u32>)>()?;
    let typed_firsts = firsts
        .clone()
        .typed::<(u32, u32, &dyn AsTable<u32>, &mut [u32])>()?;
    let mut table = g.a.upload_table([x.as_view_mut()])?;
    // SAFETY: these are the kernels' arguments, and the table has one row.
    unsafe {
        add.launch(
            &g.a,
            one,
            Args::new()
                .value(1)
                .value(SLOW)
                .value(1)
                .write_table(&mut table),
        )?;
        firsts.launch(
            &g.b,
            one,
            Args::new()
                .value(1)
                .value(SLOW)
                .read_table(&table)
                .write(&mut out),
        )?;
        typed_add.launch(&g.c, one, (1, 0, 1, &mut table))?;
        typed_firsts.launch(&g.a, one, (1, SLOW, &table, &mut out.slice_mut(1..2)))?;
        let raw_add = |_, rows| {
            add.launch(
                &g.b,
                one,
                Args::new().value(1).value(SLOW).value(1).pointer(rows),
            )
        };
        g.b.with_raw(&mut table, raw_add)??;
        k.firsts(&g.c, 0, &table, &mut out.slice_mut(2..3))?;
    }
    assert_eq!(g.a.download(&out)?, [1, 2, 3, 0]);
    Ok(())
}
