//! Pinned host memory.

use cuda_driver::{ErrorKind, PinnedBuffer, Ready};
use cuda_harness::{TestResult, cuda_test, on_simulator};

use crate::common::{Calls, LONG, SLOW, assert_error, gpu, leaves_busy, paused, raw};

#[cuda_test]
fn overwriting_the_source_of_a_queued_upload_waits_for_it() -> TestResult {
    let g = gpu()?;
    let mut host = PinnedBuffer::from_slice(&g.context, &[1u32; 64])?;
    g.k.spin(&g.a, SLOW)?;
    let x = g.a.upload(&host)?;
    host.write()?.fill(2);
    assert_eq!(g.a.download(&x)?, [1; 64]);
    Ok(())
}

#[cuda_test]
fn dropping_the_source_of_a_queued_upload_keeps_it_from_reuse() -> TestResult {
    let g = gpu()?;
    let host = PinnedBuffer::from_slice(&g.context, &[1u32; 64])?;
    g.k.spin(&g.a, SLOW)?;
    let x = g.a.upload(&host)?;
    drop(host);
    let _other = paused(|| PinnedBuffer::from_slice(&g.context, &[2u32; 64]))?;
    assert_eq!(g.a.download(&x)?, [1; 64]);
    Ok(())
}

#[cuda_test(not_checked, not_sanitized)]
fn copies_return_at_once_and_guards_wait_only_for_what_conflicts() -> TestResult {
    let g = gpu()?;
    let (mut host, mut x) = (
        PinnedBuffer::from_slice(&g.context, &[1u32; 12])?,
        g.a.uninit(4)?,
    );
    g.k.spin(&g.a, LONG)?;
    g.a.copy(&host.slice(..4), &mut x)?;
    g.k.add(&g.a, 1, &mut x)?;
    g.a.copy(&x, &mut host.slice_mut(4..8))?;
    leaves_busy(&g.a, || -> TestResult {
        assert_eq!(*host.slice(..4).read()?, [1; 4]);
        assert!(host.slice_mut(..4).try_write()?.is_none() && host.try_read()?.is_none());
        host.slice_mut(8..).try_write()?.unwrap().fill(3);
        Ok(())
    })?;
    assert_eq!(*host.read()?, [1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3]);
    Ok(())
}

#[cuda_test(may_leak)]
fn a_forgotten_guard_is_only_a_leak() -> TestResult {
    let g = gpu()?;
    let mut host = PinnedBuffer::from_slice(&g.context, &[1u32; 4])?;
    std::mem::forget(host.write()?);
    g.k.spin(&g.a, SLOW)?;
    let x = g.a.upload(&host)?;
    host.write()?.fill(2);
    drop(host);
    assert_eq!(g.a.download(&x)?, [1; 4]);
    Ok(())
}

#[cuda_test]
fn dropped_buffers_are_reused_zeroed_and_write_combining_is_opt_in() -> TestResult {
    let g = gpu()?;
    g.context.trim()?;
    let combined = PinnedBuffer::<u8>::zeros_write_combined(&g.context, 5000)?;
    let combined_at = combined.as_raw();
    assert_eq!(g.a.download(&g.a.upload(&combined)?)?, [0; 5000]);
    drop(combined);
    let first = PinnedBuffer::from_slice(&g.context, &[1u8; 5000])?;
    let first_at = first.as_raw();
    drop(first);
    let second = PinnedBuffer::<u8>::zeros(&g.context, 4990)?;
    assert!(second.as_raw() == first_at && first_at != combined_at);
    assert_eq!(*second.read()?, [0; 4990]);
    if !on_simulator() {
        let mut flags = 0;
        g.context
            // SAFETY: the memory is pinned, and the output is writable.
            .with_current(|| unsafe { raw!(cuMemHostGetFlags(&mut flags, first_at.cast())) })?;
        assert_eq!(flags & cuda_driver::sys::CU_MEMHOSTALLOC_WRITECOMBINED, 0);
    }
    Ok(())
}

#[cuda_test]
fn a_vector_is_pinned_where_it_is() -> TestResult {
    let g = gpu()?;
    let (elements, mut x) = (vec![0u32; 1 << 16], g.a.zeros::<u32>(1 << 16)?);
    let address = elements.as_ptr();
    let mut host = PinnedBuffer::register(&g.context, elements)?;
    g.k.slow_fill(&g.a, SLOW, 5, &mut x.slice_mut(..2))?;
    g.b.copy(&x, &mut host)?;
    assert_eq!(
        (host.as_raw().cast_const(), &host.read()?[..3]),
        (address, &[5, 5, 0][..])
    );
    g.k.spin(&g.a, SLOW)?;
    g.a.copy(&host, &mut x)?;
    drop(host);
    assert_eq!(g.a.download(&x.slice(..3))?, [5, 5, 0]);
    assert!(PinnedBuffer::<u8>::register(&g.context, Vec::new())?.is_empty());
    Ok(())
}

#[cuda_test]
fn pinned_memory_is_given_up_wrapped_and_taken_over() -> TestResult {
    let g = gpu()?;
    let (pointer, calls) = (
        PinnedBuffer::from_slice(&g.context, &[1u32; 4])?.into_raw()?,
        Calls::default(),
    );
    let (mut x, mut pageable) = (g.a.zeros::<u32>(4)?, [0u32; 4]);
    g.k.slow_fill(&g.a, SLOW, 2, &mut x)?;
    // SAFETY: the memory is ours until `from_raw` takes it, and the other wraps fail.
    unsafe {
        let mut wrapped = PinnedBuffer::wrap(Ready::Now(&g.context), pointer, 4, calls.closure())?;
        g.b.copy(&x, &mut wrapped)?;
        wrapped.into_raw().unwrap_err().into_inner().close()?;
        assert_eq!((calls.count(), *pointer), (1, 2));
        assert_error(
            PinnedBuffer::wrap(&g.a, pageable.as_mut_ptr(), 4, calls.closure()),
            ErrorKind::InvalidArgument,
            &["not pinned"],
        );
        assert!(PinnedBuffer::register_raw(&g.context, pointer, 4, calls.closure()).is_err());
        assert_eq!(*PinnedBuffer::from_raw(&g.a, pointer, 4)?.read()?, [2; 4]);
    }
    assert_eq!(calls.count(), 3);
    Ok(())
}

#[cuda_test]
fn registered_memory_is_unpinned_and_handed_back_when_close_returns() -> TestResult {
    let (g, calls, mut elements) = (gpu()?, Calls::default(), vec![0u32; 1024]);
    let mut x = g.a.zeros::<u32>(1024)?;
    for round in 1..=2 {
        // SAFETY: the vector is left alone until `close` has returned.
        let mut host = unsafe {
            PinnedBuffer::register_raw(&g.context, elements.as_mut_ptr(), 1024, calls.closure())
        }?;
        g.k.slow_fill(&g.a, SLOW, round, &mut x.slice_mut(..1))?;
        g.b.copy(&x, &mut host)?;
        host.close()?;
        assert_eq!((calls.count() as u32, elements[0]), (round, round));
    }
    Ok(())
}
