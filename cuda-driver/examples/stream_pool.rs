//! Takes streams from a pool that someone else owns, and gives each one back.

mod common;

use std::sync::{Arc, Condvar, Mutex};

use cuda_driver::sys::CUstream;
use cuda_driver::{Context, Result, Stream};

/// Stands in for the pool of raw streams that a host program has.
#[derive(Default)]
struct Pool {
    idle: Mutex<Vec<CUstream>>,
    returned: Condvar,
}

impl Pool {
    fn take(&self) -> CUstream {
        let idle = self.idle.lock().unwrap();
        self.returned
            .wait_while(idle, |idle| idle.is_empty())
            .unwrap()
            .remove(0)
    }

    fn put(&self, raw: CUstream) {
        self.idle.lock().unwrap().push(raw);
        self.returned.notify_one();
    }
}

/// A stream that goes back to the pool when its last clone is dropped.
fn lease(context: &Context, pool: &Arc<Pool>) -> Result<Stream> {
    let (raw, pool) = (pool.take(), Arc::clone(pool));
    // SAFETY: the pool keeps a stream alive, and leaves it alone, until it is put back.
    unsafe { Stream::wrap(context, raw, move |raw| pool.put(raw)) }
}

fn main() -> Result<()> {
    common::choose_driver()?;
    let context = Context::primary(0)?;
    let blas = common::Blas::load(&context)?;
    let pool = Arc::new(Pool::default());
    for _ in 0..3 {
        pool.put(context.create_stream()?.into_raw()?);
    }

    // Every line runs on whichever stream is free. The buffers keep the work in order.
    let x = lease(&context, &pool)?.upload(&[1.0f32, 2.0, 3.0])?;
    let work = |a: f32| -> Result<Vec<f32>> {
        let mut y = lease(&context, &pool)?.zeros(3)?;
        for _ in 0..10 {
            blas.saxpy(&lease(&context, &pool)?, a, &x, &mut y)?;
        }
        lease(&context, &pool)?.download(&y)
    };
    std::thread::scope(|scope| -> Result<()> {
        let threads = [1.0, 2.0, 3.0, 4.0].map(|a| (a, scope.spawn(move || work(a))));
        for (a, thread) in threads {
            assert_eq!(thread.join().unwrap()?, [10.0 * a, 20.0 * a, 30.0 * a]);
        }
        Ok(())
    })?;

    let streams = std::mem::take(&mut *pool.idle.lock().unwrap());
    println!(
        "4 threads shared the pool, and all {} streams came back",
        streams.len()
    );
    assert_eq!(streams.len(), 3);
    // SAFETY: the pool is done with its streams, and nobody else destroys them.
    streams
        .into_iter()
        .try_for_each(|raw| unsafe { Stream::from_raw(&context, raw) }?.close())
}
