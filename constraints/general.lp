% The general pack: traffic engineering practice that applies in any country. Its limits are trafficopt's own defaults.
% A rule rejects only what a plan makes worse, and never assumes a favourable value for missing data.

default(detour_m,1500).  % the 90th percentile of existing one-way streets: benchmarks/one_way_detours.py
default(emergency_delay_s,60).
default(residential_added_vph,300).
default(school_added_vph,100).
default(lane_width_cm,250).
default(one_way_run_m,300).
default(raised_limit_kph,70).
default(bus_lane_width_cm,300).
default(bus_delay_pct,5).
default(bus_delay_s,30).

missing(bus_routes,"the streets have no bus routes").
missing(bus_stops,"the streets have no bus stops").
missing(bus_lanes,"no street is marked as having a bus lane").
missing(bus_times,"it requires the simulated journey times of a plan that has a gain").
missing(trams,"the streets have no tram tracks").
missing(cycle_lanes,"no street is marked as having a cycle lane").
missing(pedestrian_areas,"the streets have no pedestrian areas").
missing(ztl,"the streets have no limited-traffic zone").
missing(hospitals,"the streets have no hospitals").
missing(fire_stations,"the streets have no fire stations").
missing(schools,"the streets have no schools").
missing(widths,"no street has a known width").
missing(traffic,"it requires the flows before and after the plan, which are computed only if no other rule is violated").

% --- The effect of an edit on a segment -------------------------------------------------------------------------------

changed(C) :- kind(C,_).
closes(C,ahead) :- ahead(C,0), not ahead_before(C,0).
closes(C,back) :- back(C,0), not back_before(C,0).
opens(C) :- changed(C), ahead_before(C,0), not ahead(C,0).
opens(C) :- changed(C), back_before(C,0), not back(C,0).
% A closure or a speed limit regulates the use of a street, and leaves its layout as it is.
regulated(C) :- closure(C,_).
regulated(C) :- speed_edit(C).
redirected(C) :- closes(C,_), not regulated(C).
redirected(C) :- opens(C).

% Three nested scopes. `changes_carriageway`: the lanes of this segment. `changes_layout`: also new paths, markings or
% control at a junction. `changes_signs`: also a turn ban, which is everything but the timing of an existing signal.
changes_carriageway(C) :- changed(C), not junction_edit(C), not regulated(C).
changes_carriageway(C) :- new_bays(C,_).
changes_layout(C) :- changes_carriageway(C).
changes_layout(C) :- turn_allowed(C).
changes_layout(C) :- arrows_changed(C).
changes_layout(C) :- bay_added(C).
changes_layout(C) :- signal_added(C).
changes_layout(C) :- signal_removed(C).
changes_layout(C) :- priority_changed(C).
changes_layout(C) :- roundabout_built(C).
changes_signs(C) :- changes_layout(C).
changes_signs(C) :- turn_banned(C).

% Lanes in both directions together. A lane that the directions share alternately counts once, as does a turn bay.
% Bus lanes count for the edits that change them; no other edit may change a carriageway that has one.
counted_bus_lanes(C,N) :- new_bus_lanes(C,_), bus_lanes(C,N).
counted_bus_lanes(C,0) :- street(C), not new_bus_lanes(C,_).
total_lanes_before(C,1+N) :- alternating(C), counted_bus_lanes(C,N).
total_lanes_before(C,A+B+N) :- ahead_before(C,A), back_before(C,B), counted_bus_lanes(C,N), not alternating(C).
total_lanes(C,A+B+N+M) :- ahead(C,A), back(C,B), new_bus_lanes(C,N), bus_lanes(C,M).
total_lanes(C,A+B+N) :- ahead(C,A), back(C,B), new_bays(C,N).
total_lanes(C,A+B) :- ahead(C,A), back(C,B), changes_carriageway(C), not new_bays(C,_), not new_bus_lanes(C,_).
total_lanes(C,N) :- total_lanes_before(C,N), changed(C), not changes_carriageway(C).
added(C,N-M) :- total_lanes(C,N), total_lanes_before(C,M), N > M.
figure(C,lanes_before,N) :- total_lanes_before(C,N).
figure(C,lanes,N) :- total_lanes(C,N).

% --- The plan as a whole ----------------------------------------------------------------------------------------------

rule(conflict,policy). essential(conflict).
citation(conflict,"A segment or a junction can have only one configuration",practice).
message(conflict,"{street} is already changed by edit {value}. Keep one of the two edits.").
cap(conflict,overlap,0).

rule(edit_budget,policy).
citation(edit_budget,"The planner's budget",planner).
message(edit_budget,"The plan has {value} edits, and the budget allows {limit}.").
cap(edit_budget,edits,N) :- given(budget_edits,N).
off(edit_budget) :- not given(budget_edits,_).

rule(money_budget,policy).
citation(money_budget,"The planner's budget",planner).
message(money_budget,"The plan costs about EUR {value}, and the budget is EUR {limit}.").
cap(money_budget,cost_eur,N) :- given(budget_eur,N).
off(money_budget) :- not given(budget_eur,_).

% --- Accessibility ----------------------------------------------------------------------------------------------------

rule(reachable,policy). essential(reachable).
citation(reachable,"Every address can be reached and left by legal turns",practice).
message(reachable,"No legal route would be left from {street} to {other}.").
cap(reachable,cut_off,0).

rule(detour,policy).
citation(detour,"One-way streets and turn bans keep detours short",practice).
message(detour,"Drivers from {street} to {other} would have a detour of {value} m. The limit is {limit} m.").
cap(detour,detour_m,M) :- limit(detour_m,M).

rule(hospital_access,policy). needs(hospital_access,hospitals).
citation(hospital_access,"Emergency routes are kept",practice).
message(hospital_access,"The drive from {street} to the nearest hospital would take {value} s longer. The limit is {limit} s.").
cap(hospital_access,hospital_delay_s,S) :- limit(emergency_delay_s,S).

rule(fire_access,policy). needs(fire_access,fire_stations).
citation(fire_access,"Emergency routes are kept",practice).
message(fire_access,"The drive from the nearest fire station to {street} would take {value} s longer. The limit is {limit} s.").
cap(fire_access,fire_delay_s,S) :- limit(emergency_delay_s,S).

rule(junction_balance,policy).
citation(junction_balance,"A junction has an entry and an exit",practice).
message(junction_balance,"The junction of {street} would have {entries} open approach(es) and {exits} exit(s).").
violation(junction_balance,C) :- entries(C,0), not entries_before(C,0).
violation(junction_balance,C) :- exits(C,0), not exits_before(C,0).

rule(dead_end,policy).
citation(dead_end,"A dead end needs room to turn, which maps do not show",practice).
message(dead_end,"At the junction of {street}, {new_dead_ends} approach(es) would have no exit but a U-turn.").
violation(dead_end,C) :- new_dead_ends(C,N), N > 0.

% --- Along a street ---------------------------------------------------------------------------------------------------

rule(direction_flip,policy).
citation(direction_flip,"Drivers expect a street to keep its direction between main junctions",practice).
message(direction_flip,"{street} would be one-way for {blocks} segment(s), about {length_m} m, in the opposite direction to the adjacent segment.").
short_run(C) :- blocks(C,1).
short_run(C) :- length_m(C,M), limit(one_way_run_m,Min), M < Min.
violation(direction_flip,C) :- short_run(C), new_flips(C,N), N > 0, street_ends(C,0), not main_junctions(C,2).

% A lane may end as a turning lane: at a main junction, or where a one-way section rejoins its two-way street.
rule(lane_continuity,policy).
citation(lane_continuity,"A lane ends only where its traffic can turn off",practice).
message(lane_continuity,"{street} would narrow from {lanes_in} lanes to {lanes_out} where too little traffic can turn off.").
dropped(C,I-O) :- lanes_in(C,I), lanes_out(C,O), dropped_before(C,D), I-O > D.
violation(lane_continuity,C) :- dropped(C,D), side_lanes(C,S), D > S.
violation(lane_continuity,C) :- dropped(C,_), main_junctions(C,0), made_one_way(C,0).

% --- The carriageway --------------------------------------------------------------------------------------------------

rule(new_lane,policy).
citation(new_lane,"An edit uses the carriageway that is there",practice).
message(new_lane,"{street} would go from {lanes_before} lane(s) to {lanes}, and its width is unknown. Specify its width_m, or permit one new_lane, in a rules file.").
violation(new_lane,C) :- added(C,_), not width_cm(C,_), not new_lane_permitted(C).
violation(new_lane,C) :- added(C,N), N > 1, not width_cm(C,_).

rule(lane_width,policy). needs(lane_width,widths).
citation(lane_width,"Lanes fit between the kerbs",practice).
message(lane_width,"{street} is {width_m} m wide, and {lanes} lanes need at least {min_width_m} m.").
figure(C,min_width_cm,N*W) :- total_lanes(C,N), limit(lane_width_cm,W).
violation(lane_width,C) :- added(C,_), width_cm(C,W), figure(C,min_width_cm,Min), W < Min.

rule(divided_road,policy).
citation(divided_road,"Each carriageway of a divided road carries one direction",practice).
message(divided_road,"{street} is one carriageway of a divided road, so its direction stays.").
violation(divided_road,C) :- divided(C), redirected(C).

% --- Streets that cannot be edited ------------------------------------------------------------------------------------

rule(motorway,policy).
citation(motorway,"Motorways, trunk roads and their ramps need a design of their own",practice).
message(motorway,"{street} is part of a {class} road, which cannot be edited.").
violation(motorway,C) :- changes_signs(C), class(C,(motorway;trunk)).
violation(motorway,C) :- regulated(C), class(C,(motorway;trunk)).

rule(roundabout,policy).
citation(roundabout,"A roundabout's geometry fixes its direction and lanes",practice).
message(roundabout,"{street} is part of a roundabout, which cannot be edited.").
violation(roundabout,C) :- changes_signs(C), roundabout(C).

rule(via_restriction,policy).
citation(via_restriction,"A turn restriction across two junctions depends on the lanes between them",practice).
message(via_restriction,"{street} lies between the two junctions of a turn restriction, so it cannot be edited.").
violation(via_restriction,C) :- changes_signs(C), via_restriction(C).

rule(tram,policy). needs(tram,trams).
citation(tram,"Tracks fix the lanes and directions beside them",practice).
message(tram,"{street} carries tram tracks, so it cannot be edited.").
violation(tram,C) :- changes_layout(C), tram(C).

rule(bus_lane,policy). needs(bus_lane,bus_lanes).
citation(bus_lane,"The municipality sets bus lanes",practice).
message(bus_lane,"{street} has {bus_lanes} bus lane(s), so it cannot be edited.").
violation(bus_lane,C) :- changes_carriageway(C), bus_lanes(C,N), N > 0, not new_bus_lanes(C,_).
violation(bus_lane,C) :- roundabout_built(C), bus_lanes(C,N), N > 0.

rule(cycle_lane,policy). needs(cycle_lane,cycle_lanes).
citation(cycle_lane,"A cycle lane keeps its width and the direction of the traffic beside it",practice).
message(cycle_lane,"{street} has a cycle lane, so it keeps its directions and gains no lane.").
violation(cycle_lane,C) :- cycle_lane(C), redirected(C).
violation(cycle_lane,C) :- cycle_lane(C), added(C,_).

rule(pedestrian_area,policy). needs(pedestrian_area,pedestrian_areas).
citation(pedestrian_area,"The municipality sets pedestrian areas",practice).
message(pedestrian_area,"{street} crosses a pedestrian area, so it cannot be edited.").
violation(pedestrian_area,C) :- changed(C), in_pedestrian_area(C), not regulated(C).

% Signs and markings are permanent, so an edit also applies during the zone's hours.
rule(ztl,policy). needs(ztl,ztl).
citation(ztl,"The municipality sets limited-traffic zones and their hours",practice).
message(ztl,"{street} lies in the limited-traffic zone, and the change would also apply during the zone's hours.").
violation(ztl,C) :- changed(C), in_ztl(C), not regulated(C).

rule(protected,policy).
citation(protected,"The planner's rules file",planner).
message(protected,"{street} is protected.").
violation(protected,C) :- changed(C), protected(C).
off(protected) :- not have(protected_streets).

rule(area,policy).
citation(area,"The area chosen for the study",planner).
message(area,"{street} lies outside the area to which edits are limited.").
violation(area,C) :- changed(C), outside_area(C).
off(area) :- not have(area).

% --- Buses ------------------------------------------------------------------------------------------------------------

rule(bus_route,policy). needs(bus_route,bus_routes).
citation(bus_route,"Bus routes keep their streets and turns",practice).
message(bus_route,"Buses could no longer follow their route at {street}.").
violation(bus_route,C) :- bus_ahead(C), closes(C,ahead), not regulated(C).  % for a closure, trafficopt names the lines
violation(bus_route,C) :- bus_back(C), closes(C,back), not regulated(C).
violation(bus_route,C) :- bus_turns_lost(C,N), N > 0.

% Without a bus route, a stop may serve either direction.
rule(bus_stop,policy). needs(bus_stop,bus_stops).
citation(bus_stop,"Bus stops stay served",practice).
message(bus_stop,"{street} has a bus stop that may serve the direction that would close.").
violation(bus_stop,C) :- bus_stop(C), closes(C,ahead), not bus_back(C), not regulated(C).
violation(bus_stop,C) :- bus_stop(C), closes(C,back), not bus_ahead(C), not regulated(C).

rule(bus_lane_use,policy).
citation(bus_lane_use,"A bus lane is judged by the buses that use it",practice).
message(bus_lane_use,"No bus is simulated on {street}, so the effect of its bus lane is unknown. Specify the lines with --gtfs.").
violation(bus_lane_use,C) :- new_bus_lanes(C,N), N != 0, not have(simulated_buses).
violation(bus_lane_use,C) :- new_bus_lanes(C,N), N > 0, not bus_ahead(C), not bus_back(C).

rule(bus_lane_width,policy). needs(bus_lane_width,widths).
citation(bus_lane_width,"Lanes fit between the kerbs",practice).
message(bus_lane_width,"{street} is {width_m} m wide, and {lanes} lanes need at least {with_bus_lanes_m} m when a bus lane has {bus_lane_width_m} m.").
figure(C,with_bus_lanes_cm,(T-N-M)*W + (N+M)*B) :-
    total_lanes(C,T), new_bus_lanes(C,N), bus_lanes(C,M), limit(lane_width_cm,W), limit(bus_lane_width_cm,B).
violation(bus_lane_width,C) :- new_bus_lanes(C,N), N > 0, width_cm(C,W), figure(C,with_bus_lanes_cm,Min), W < Min.
site_check(measure_bus_lane,C) :- new_bus_lanes(C,N), N > 0, not width_cm(C,_).
message(measure_bus_lane,"Measure {street} between the kerbs: {lanes} lanes need at least {with_bus_lanes_m} m when a bus lane has {bus_lane_width_m} m.").

% trafficopt compares each line's mean journey time with the larger of the two limits.
rule(bus_delay,policy). needs(bus_delay,bus_times).
citation(bus_delay,"A plan does not gain at the expense of a bus line",practice).
message(bus_delay,"Bus line {line} would take {value} s longer. Its limit is {limit} s.").
off(bus_delay) :- not have(simulated_buses).

rule(fixed_route,policy). essential(fixed_route).
citation(fixed_route,"A SUMO model's fixed routes stay open, unless they are of buses that can be diverted",practice).
message(fixed_route,"The SUMO model has fixed routes on {street}: {lines}. Divert them in the model, or close the street to through traffic only.").

% --- Closures and speed limits ----------------------------------------------------------------------------------------

site_check(move_bus_stop,C) :- closure(C,all_traffic), bus_stop(C).
message(move_bus_stop,"Move the bus stop on {street}.").
site_check(keep_tram,C) :- closure(C,all_traffic), tram(C).
message(keep_tram,"Agree the closure of {street} with the tram operator: its effect on trams is not assessed.").
site_check(divert_cyclists,C) :- closure(C,all_traffic), cycle_lane(C).
message(divert_cyclists,"Sign a diversion for the cycle lane of {street}.").

rule(speed_increase,policy).
citation(speed_increase,"A speed limit is not raised on a local street, nor above that of an urban arterial",practice).
message(speed_increase,"The limit on {street} would rise to {raised_speed_kph} km/h. A limit may rise to {raised_limit_kph} km/h, and not on a residential or school street.").
raises_limit(C,V) :- kind(C,set_speed_limit), raised_speed_kph(C,V).
violation(speed_increase,C) :- raises_limit(C,V), limit(raised_limit_kph,Max), V > Max.
violation(speed_increase,C) :- raises_limit(C,_), class(C,(residential;living_street)).
violation(speed_increase,C) :- raises_limit(C,_), school(C).
site_check(audit_speed,C) :- raises_limit(C,_).
message(audit_speed,"Verify the present limit on {street}, and audit the safety of {raised_speed_kph} km/h.").

% --- Traffic on local streets -----------------------------------------------------------------------------------------

rule(residential_traffic,policy). needs(residential_traffic,traffic).
citation(residential_traffic,"Through traffic is kept off residential streets",practice).
message(residential_traffic,"{street}, a residential street, would carry {value} more vehicles an hour. The limit is {limit}.").
traffic_cap(residential_traffic,C,V) :- class(C,(residential;living_street)), limit(residential_added_vph,V).

rule(school_traffic,policy). needs(school_traffic,(schools;traffic)).
citation(school_traffic,"Through traffic is kept away from school gates",practice).
message(school_traffic,"{street}, a school street, would carry {value} more vehicles an hour. The limit is {limit}.").
traffic_cap(school_traffic,C,V) :- school(C), limit(school_added_vph,V).

% --- Assumptions to verify --------------------------------------------------------------------------------------------

% The edit changes the lane layout across the carriageway.
needs_width(C) :- added(C,_).
needs_width(C) :- kind(C,(make_two_way;shift_lane)).
needs_width(C) :- kind(C,make_one_way), total_lanes(C,N), N > 1.

site_check(count_lanes,C) :- changes_carriageway(C), not lanes_known(C).
site_check(count_lanes,C) :- new_arrows(C), not lanes_known(C).
message(count_lanes,"Count the lanes of {street}: {lanes_before} assumed.").
site_check(measure_width,C) :- needs_width(C), not width_cm(C,_).
message(measure_width,"Measure {street} between the kerbs: {lanes} lanes need at least {min_width_m} m clear of parking.").
site_check(count_parking,C) :- added(C,_).
message(count_parking,"See what parking and loading on {street} would give way to the new lane.").

rule(known_facts,policy).
citation(known_facts,"The planner's rules file",planner).
message(known_facts,"The edit to {location} depends on an assumed lane count, arrows or priority, or on an unknown width.").
assumption(count_lanes;measure_width;record_arrows;record_priority;measure_junction;measure_bus_lane).
violation(known_facts,C) :- site_check(Id,C), assumption(Id).
off(known_facts) :- not have(known_facts_only).
