// Polyarm's client. 'make client' builds this file from clients/typescript.
class b extends Error{name="PolyarmError"}class k extends b{constructor(t,e,o){super(`${o} (${t} ${e})`);this.
status=t;this.code=e;this.detail=o}status;code;detail;name="ApiError"}class O extends b{name="UnreachableError"}
const N=20,D=1e3,P=429,C=[P,502,503,504],I=/^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/,S=/^\s*(undefined|null|None|nil|NaN|\[object Object\])?\s*$/;
class L{#e;#t;#i;#o;#r;constructor(n,{apiKey:t,publicKey:e,selectTimeout:o=1e3,timeout:r=1e4}={}){const s=v(n);
if(!/^https?:\/\/[^/@]+\/[^?#]*$/.test(s))throw new b("the service's URL must look like http://127.0.0.1:8000,\
 with no password or query");if(t&&!/^\s*[ -~]+\s*$/.test(t))throw new b("the API key must be one line of ASCI\
I text");this.#e=s.replace(/\/+$/,""),this.#t=e?`?public_key=${encodeURIComponent(e)}`:"",this.#i=t?{authorization:`\
Bearer ${t.trim()}`,"content-type":"application/json"}:{},this.#o=o,this.#r=r}async select(n,{fallback:t,noArmOk:e,
...o}={}){try{return T(o,await this.#s(n,"select",o,"arm"))}catch(r){return _($(n,{fallback:t,noArmOk:e},r))}}async rank(n,t,{
fallback:e,noArmOk:o,...r}={}){try{return(await this.#s(n,"rank",{...r,count:t},"decisions")).decisions.map(l=>T(
r,l))}catch(s){return $(n,{fallback:e,noArmOk:o},s).slice(0,t).map((f,c)=>({..._(f),position:c+1}))}}async reward(n,t,e){
const{arm:o,payload:r,probability:s,repeated:l,position:f,timeout:c,missingOk:d,...a}=e;if(a.decision_id===null&&
a.key===void 0)return null;const g={...a,arm:a.decision_id?void 0:o,reward:t},p=(a.decision_id??a.event??null)!==
null,u={body:g,idempotent:p,timeout:c,keepalive:!0};return this.#n(`${R(n)}/reward`,"duplicate",u).catch(y=>{if(d&&
y.code==="decision_not_found")return null;throw y})}async alias(n,t,{timeout:e}={}){const o={body:{key:n,as:t},
idempotent:!0,timeout:e};return(await this.#n("/alias","decisions",o)).decisions}#s(n,t,e,o){const{timeout:r=this.#o,
...s}=e;s.key??=`request-${E()}${E()}`;const l=!S.test(String(s.key));return this.#n(`${R(n)}/${t}`,o,{body:s,
idempotent:l,timeout:r})}async#n(n,t,e){const{idempotent:o,timeout:r=this.#r,keepalive:s=!1}=e,l=this.#e+n+this.#t,
f={method:"POST",headers:this.#i,body:JSON.stringify(e.body),keepalive:s},c=performance.now()+r;let d=`no answ\
er within ${r} ms`,a=!1;for(let p=N;;p=Math.min(2*p,D)){const u=await U(l,f,c-performance.now());if("status"in
u){const{status:m,reply:h}=u;if(m===200&&t in h)return h;const{code:x="unexpected_reply",detail:A="the reply i\
s not one of Polyarm's"}=h,w=new k(m,x,A);if(!C.includes(m))throw w;d=w.message,a||=m!==P}else d=u.failure??d,
a||=!I.test(u.failure??"");const y=p*(1+Math.random())/2;if(a&&!o||!(performance.now()+y<c))break;await new Promise(
m=>setTimeout(m,y))}const g=a?"; the request may have been applied":"";throw new O(`cannot reach the service a\
t ${this.#e}: ${d}${g}`)}}async function U(i,n,t){const e=new AbortController,o=setTimeout(()=>e.abort(),Math.
min(t,2**31-1));try{const r=await fetch(i,{...n,signal:e.signal});return{status:r.status,reply:F(await r.text())}}catch(r){
const{message:s,cause:l}=r;return{failure:e.signal.aborted?null:l?.code??s}}finally{clearTimeout(o)}}function v(i){
try{return new URL(i,i.startsWith("/")?location.href:void 0).href}catch{return""}}function F(i){try{return Object(
JSON.parse(i))}catch{return{}}}function R(i){if(!/^[A-Za-z0-9][\w.-]*$/.test(i))throw new k(404,"experiment_no\
t_found",`"${i}" is not an experiment's id`);return`/experiments/${i}`}function E(){return Math.random().toString(
36).slice(2)}function T(i,n){return(i.key??null)===null?{...n,repeated:!1}:n}function $(i,{fallback:n,noArmOk:t},e){
const o=t&&e instanceof k&&e.code==="no_eligible_arm";if(n===void 0||!(o||e instanceof O))throw e;return console.
warn(`Polyarm: "${i}" falls back to "${n}": ${e.message}`),n}function _(i){return{decision_id:null,arm:i,payload:null,
probability:null,repeated:!1}}export{k as ApiError,L as Client,b as PolyarmError,O as UnreachableError};
