; The two probes of `stopwatch.py`, which explains them. Every field is an i64.
%Clock = type { i64, i64, i64 }        ; debt, overhead, thinning
%Loop = type { i64, i64, i64, i64 }    ; countdown, weight, trips, last
%Segment = type { i64, i64 }           ; total, previous

declare i32 @clock_gettime(i32, ptr)

; Nanoseconds, on a clock that stands still while it is being read.
define internal i64 @now(ptr %clock) {
  %time = alloca { i64, i64 }
  call i32 @clock_gettime(i32 $monotonic_clock, ptr %time)
  %seconds = load i64, ptr %time
  %fraction_field = getelementptr i64, ptr %time, i64 1
  %fraction = load i64, ptr %fraction_field
  %whole = mul i64 %seconds, 1000000000
  %real = add i64 %whole, %fraction
  %overhead_field = getelementptr %Clock, ptr %clock, i64 0, i32 1
  %overhead = load i64, ptr %overhead_field
  %old_debt = load i64, ptr %clock
  %debt = add i64 %old_debt, %overhead
  store i64 %debt, ptr %clock
  %virtual = sub i64 %real, %debt
  ret i64 %virtual
}

; Begins a trip that is timed. It stands for itself and for those that will be skipped after it.
define void @begin(ptr %clock, ptr %loop) {
  %thinning_field = getelementptr %Clock, ptr %clock, i64 0, i32 2
  %weight_field = getelementptr %Loop, ptr %loop, i64 0, i32 1
  %trips_field = getelementptr %Loop, ptr %loop, i64 0, i32 2
  %last_field = getelementptr %Loop, ptr %loop, i64 0, i32 3
  %thinning = load i64, ptr %thinning_field
  %old_trips = load i64, ptr %trips_field
  %skipped = lshr i64 %old_trips, %thinning
  %weight = add i64 %skipped, 1
  %trips = add i64 %old_trips, %weight
  store i64 %skipped, ptr %loop
  store i64 %weight, ptr %weight_field
  store i64 %trips, ptr %trips_field
  %now = call i64 @now(ptr %clock)
  store i64 %now, ptr %last_field
  ret void
}

; Gives a segment the time since the loop's last probe.
define void @lap(ptr %clock, ptr %loop, ptr %segment, i64 %is_steady) {
  %now = call i64 @now(ptr %clock)
  %weight_field = getelementptr %Loop, ptr %loop, i64 0, i32 1
  %last_field = getelementptr %Loop, ptr %loop, i64 0, i32 3
  %previous_field = getelementptr %Segment, ptr %segment, i64 0, i32 1
  %weight = load i64, ptr %weight_field
  %last = load i64, ptr %last_field
  %previous = load i64, ptr %previous_field
  %elapsed = sub i64 %now, %last
  store i64 %now, ptr %last_field
  store i64 %elapsed, ptr %previous_field
  ; A lone spike is an interrupt, which its weight would multiply.
  %usual = call i64 @llvm.smax.i64(i64 %previous, i64 20)
  %limit = mul i64 %usual, 8
  %is_high = icmp sgt i64 %elapsed, %limit
  %is_sample = icmp sgt i64 %weight, 1
  %steady = icmp ne i64 %is_steady, 0
  %may_smooth = and i1 %is_sample, %steady
  %is_spike = and i1 %is_high, %may_smooth
  %taken = select i1 %is_spike, i64 %previous, i64 %elapsed
  %weighted = mul i64 %taken, %weight
  %old_total = load i64, ptr %segment
  %total = add i64 %old_total, %weighted
  store i64 %total, ptr %segment
  ret void
}

declare i64 @llvm.smax.i64(i64, i64)
